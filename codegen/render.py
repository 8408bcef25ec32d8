"""Jinja2 as every template uses it: templates only format, and an unknown name is an error."""

import keyword
import math
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

TEMPLATES = Path(__file__).with_name("templates")

_C_KEYWORDS = """
    alignas alignof asm auto bool case catch char const constexpr default delete do double enum
    explicit export extern false float friend goto inline int long mutable namespace new operator
    private protected public register restrict short signed sizeof static struct switch template
    this throw true typedef typename union unsigned using virtual void volatile xor"""
_RESERVED = {*keyword.kwlist, "self", *_C_KEYWORDS.split()}


def render(template: Path, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(template.parent),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(symbol=_symbol, camel=_camel, prose=_prose)
    environment.filters.update(c_double=_c_double, c_float=_c_float, c_type=_c_type)
    environment.filters.update(whole="{:,.0f}".format, percent="{:.1%}".format)
    return environment.get_template(template.name).render(values)


def _symbol(name: str) -> str:
    """An identifier that Python, C and C++ all accept."""
    return name + "_" if name in _RESERVED else name


def _camel(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in name.split("_"))


def _prose(text: str) -> str:
    """One line that can't end the docstring or comment that holds it."""
    return " ".join(text.replace("\\", "/").replace('"', "'").replace("*", "×").split())


def _c_double(value: float) -> str:
    """An exact literal."""
    return float(value).hex() if math.isfinite(value) else f"{'-' * (value < 0)}INFINITY"


def _c_float(value: float) -> str:
    return _c_double(float(np.float32(value))) + "f"


def _c_type(dtype: str) -> str:
    return f"{np.dtype(dtype).name}_t"
