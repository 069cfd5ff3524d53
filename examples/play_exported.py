"""Runs a policy from `tfcf export` with TensorFlow alone: python play_exported.py DIR"""

import json
import sys
from pathlib import Path

import tensorflow as tf

folder = Path(sys.argv[1])
model = tf.saved_model.load(str(folder))
about = json.loads((folder / "policy.json").read_text())

batch_size = 5
state = model.signatures["initial_state"](batch_size=tf.constant(batch_size))
for _ in range(3):
    # Real observations and masks go here. Ones mean that all are present and may do anything.
    inputs = {
        name: tf.ones([batch_size, *form["shape"][1:]], form["dtype"])
        for name, form in about["inputs"].items()
    }
    outputs = model.signatures["serving_default"](**inputs, **state)
    state = {name: outputs[name] for name in about["state"]}
    print({name: outputs[name].numpy().tolist() for name in about["outputs"]})
