"""Writes a config as YAML that reads back the same."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from tfcf.config.reading import BARE_WORDS, MAX_BYTES
from tfcf.config.schema import Config
from tfcf.config.spelling import respell


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        # Unquoted, the reader would take these for something else, or tidy their spaces.
        quoted = text in BARE_WORDS or not (text.isascii() and text.isprintable())
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if quoted else None)


_Representer.add_representer(str, _Representer.represent_text)


def dump_config(config: Config) -> str:
    """Every key with its value, defaults included."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES
    text = io.StringIO()
    yaml.dump(respell(Any, config.model_dump()), text)
    return text.getvalue()
