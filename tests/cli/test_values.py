import pytest

from tfcf.cli import values
from tfcf.errors import UsageError


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("trial #3", "#3"),
        ("#ff0000", "#ff0000"),
        ("[1, 2] # two", "# two"),
        ("a: 1 #b", "#b"),
        ("&co ltd", "&co"),
        ("--- a", "---"),
        ("...", "..."),
        (">5", ">5"),
        ("|", "|"),
        ("! a", "!"),
        ("note:", ":"),
    ],
)
def test_a_value_that_yaml_would_cut_short_is_refused(text, lost):
    with pytest.raises(UsageError, match="--set label: YAML would drop") as error:
        values.overrides([f"label={text}"])
    assert repr(lost) in str(error.value)
    assert values.overrides([f"label='{text}'"]) == {"label": text}


@pytest.mark.parametrize("text", ["#f00,#0f0", "a #1,b"])
def test_so_is_such_a_value_in_a_grid(text):
    with pytest.raises(UsageError, match="--grid label: YAML would drop '#"):
        values.grid([f"label={text}"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("C#", "C#"),
        ("a&b > c", "a&b > c"),
        ("", None),
        ("!!str 007", "007"),
        ("[&x 1, *x]", [1, 1]),
        ("a: 1", {"a": 1}),
        ("a: 1  # from a file\nb: 2", {"a": 1, "b": 2}),
    ],
)
def test_whole_values_are_read(text, value):
    assert values.overrides([f"key={text}"]) == {"key": value}
