"""The built-in SMAC backend. `maps`, `options` and `layout` import no TensorFlow."""
