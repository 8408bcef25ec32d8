"""Frozen dataclasses from JSON or TOML, checked against their type annotations."""

import dataclasses
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)


def decode(kind: Any, value: Any, where: str) -> Any:
    """`value` as an instance of `kind`, or a ValueError that names the place at fault."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        (present,) = (option for option in arguments if option is not NoneType)
        return None if value is None else decode(present, value, where)
    if origin is Literal and value in arguments:
        return value
    if origin is tuple and isinstance(value, list):
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return tuple(decode(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: decode(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        names = [field.name for field in dataclasses.fields(kind)]
        for fault, odd in ("unknown", set(value) - set(names)), ("missing", names - value.keys()):
            if odd:
                raise ValueError(f"{where}.{min(odd)} is {fault}")
        return kind(**{n: decode(_hints(kind)[n], value[n], f"{where}.{n}") for n in names})
    if type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    raise ValueError(f"{where} can't be {value!r:.40}")
