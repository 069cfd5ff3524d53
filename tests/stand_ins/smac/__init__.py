"""Stands in for oxwhirl/smac, whose game cannot be part of a test."""
