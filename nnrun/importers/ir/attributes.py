"""From an attribute's text to the type that its reader asks for."""

import inspect
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np

from nnrun.graph import Dim, Ints, Shape, Size
from nnrun.graph.errors import ModelError
from nnrun.importers.ir.elements import element_type

Floats: TypeAlias = tuple[float, ...]
Words: TypeAlias = tuple[str, ...]

LISTS = (Ints, Floats, Words, Shape, Shape | None)
REQUIRED: Any = inspect.Parameter.empty
FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def _items(text: str) -> list[str]:
    return text.strip("[] ").replace(",", " ").split()


def _integer(text: str) -> int:
    return int(np.int64(text))  # refuses what no tensor could hold


def _size(text: str) -> Size:
    low, bounded, high = text.partition("..")
    return Dim() if text in ("?", "-1") or (bounded and low != high) else int(np.uint64(_integer(low)))


#: By the type of the result: how to get it, and what to call it in a message.
PARSERS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    int: (_integer, "a whole number"),
    float: (float, "a number"),
    bool: (lambda text: FLAGS[text.strip().lower()], "true or false"),
    Ints: (lambda text: tuple(map(_integer, _items(text))), "a list of whole numbers"),
    Floats: (lambda text: tuple(map(float, _items(text))), "a list of numbers"),
    Words: (lambda text: tuple(_items(text.lower())), "a list of words"),
    Shape: (lambda text: None if "..." in text else tuple(map(_size, _items(text))), "a shape"),
    np.dtype: (element_type, "an element type"),
}


@cache
def _parser(kind: Any) -> tuple[Callable[[str], Any], str]:
    if get_origin(kind) in (Union, UnionType):
        return _parser(get_args(kind)[0])  # X | None
    if get_origin(kind) is Literal:
        words = {word: word for word in get_args(kind)}
        return lambda text: words[text.lower()], f"one of {', '.join(words)}"
    return PARSERS[kind]


def parse_attribute(texts: Any, name: str, kind: Any, default: Any, owner: object) -> Any:
    """`texts[name]` as `kind`. Empty text is an empty list, and for any other kind the same as none."""
    text = texts.get(name)
    if text is None or (text == "" and kind not in LISTS):
        if default is REQUIRED:
            raise ModelError(f"The attribute {name!r} of {owner} is missing.")
        return default
    parser, expected = _parser(kind)
    try:
        return parser(text)
    except (ValueError, KeyError, OverflowError):
        raise ModelError(f"The attribute {name!r} of {owner} is {text!r}, but should be {expected}.") from None
