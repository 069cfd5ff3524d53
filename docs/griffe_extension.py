"""Keeps out of the API reference what a constructor merely stores, unless it has a docstring."""

import griffe


class HideStoredAttributes(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        if "__init__" not in cls.members:
            return
        constructor = cls.members["__init__"]
        lines = range(constructor.lineno, constructor.endlineno + 1)
        for name, member in list(cls.members.items()):
            is_stored = not member.is_alias and member.lineno in lines
            if is_stored and member.is_attribute and not member.docstring:
                cls.del_member(name)
