"""Keras picks its backend when it is imported, and tfcf needs that to be TensorFlow."""

import os
import sys

from tfcf.errors import UsageError


def require_keras_on_tensorflow() -> None:
    """Does not import Keras, which would fail obscurely if the other backend is not installed."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND", "tensorflow")
    if backend != "tensorflow":
        raise UsageError(
            f"Keras is set to the backend {backend!r}, by KERAS_BACKEND or keras.json, and tfcf "
            "needs TensorFlow's. Start Python with KERAS_BACKEND=tensorflow."
        )
