from tfcf.distribute.devices import local_devices

# Logical CPUs can be made only before TensorFlow first runs.
local_devices("auto")
