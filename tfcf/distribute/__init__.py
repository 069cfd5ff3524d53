"""Devices, machines and compilation. Nothing else uses `tf.distribute`."""
