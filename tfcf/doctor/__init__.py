"""`tfcf doctor`. TensorFlow runs only in child processes, so a crash in it is still reported."""

from tfcf.doctor.report import doctor

__all__ = ["doctor"]
