"""The public names and signatures, which every later release has to keep.

After adding one, run `python tests/test_public_names.py > tests/public_names.txt`. Lines may be
added to that file, and optional arguments to a line; nothing may be taken away.
"""

import importlib
import inspect
from pathlib import Path

from tfcf.analysis.policy import Policy
from tfcf.config import Config
from tfcf.config.learners import BUILT_IN
from tfcf.training.callback import Progress
from tfcf.training.trainer import Result

MODULES = ("", ".callbacks", ".envs", ".learners", ".ops", ".replay", ".testing")
# Users get these from calls, and never construct them.
HANDED_OUT = {"Policy": Policy, "Progress": Progress, "Result": Result}
# For the trainer's use, although users' classes inherit them.
INTERNAL = {"scaled", "memories", "set_up", "conform", "then", "pad_rows", "pad_steps", "zeros"}


def arguments(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare))


def members(name, kind):
    for member, value in vars(kind).items():
        if member.startswith("_") or member in INTERNAL:
            continue
        if inspect.isfunction(value) or isinstance(value, classmethod):
            yield f"{name}.{member}{arguments(getattr(kind, member))}"
        elif isinstance(value, property):
            yield f"{name}.{member}"


def public_names():
    for suffix in MODULES:
        module = importlib.import_module(f"tfcf{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            yield f"tfcf{suffix}.{name}{arguments(value)}"
            if inspect.isclass(value) and suffix != ".learners":
                yield from members(f"tfcf{suffix}.{name}", value)
    for name, kind in HANDED_OUT.items():
        yield from members(name, kind)
        fields = inspect.get_annotations(kind)
        yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
    for section, values in Config().model_dump().items():
        keys = [f"{section}.{key}" for key in values] if isinstance(values, dict) else [section]
        yield from (f"config {key}" for key in keys)
    for name, settings in BUILT_IN.items():
        own = settings.model_fields.keys() - Config().learner.model_dump().keys()
        yield f"config learner {name}: {' '.join(sorted(own))}"


def test_the_public_names_are_the_pinned_ones():
    pinned = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert list(public_names()) == pinned


if __name__ == "__main__":
    print("\n".join(public_names()))
