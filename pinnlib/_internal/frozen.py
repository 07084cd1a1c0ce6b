"""Copies of frozen values whose constructors take other arguments than their fields."""

import dataclasses
from collections.abc import Mapping


def field_values(value: object) -> dict[str, object]:
    """A dataclass's fields, by name. What it has cached is left out."""
    parts = dataclasses.fields(value)  # type: ignore[arg-type]
    return {part.name: getattr(value, part.name) for part in parts}


def assembled[Value](kind: type[Value], parts: Mapping[str, object]) -> Value:
    """A value with just these fields. Its constructor, and so its checks, are not run."""
    value = object.__new__(kind)
    for part in dataclasses.fields(kind):  # type: ignore[arg-type]
        object.__setattr__(value, part.name, parts[part.name])
    return value


def changed[Value](value: Value, **changes: object) -> Value:
    """As ``copy.replace``, but without the constructor."""
    return assembled(type(value), field_values(value) | changes)
