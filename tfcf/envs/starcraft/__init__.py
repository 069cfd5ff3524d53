"""The outside SMAC backends: `starcraft2`, `smacv2` and `smaclite`. Imports no TensorFlow."""
