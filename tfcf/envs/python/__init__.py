"""PettingZoo and Gymnasium environments, in this process or in workers. Imports no TensorFlow."""
