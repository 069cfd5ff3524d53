"""Keras layers: encoders, recurrent cores, action heads, critics and mixers."""
