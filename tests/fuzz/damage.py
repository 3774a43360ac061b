"""Seeded ways to damage bytes, opcodes, text and trees of values."""

import copy
import math
import pickletools
import re
from contextlib import suppress
from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator

from rulebox.convert.estimator_view import Record

JSON_VALUES = [
    *(None, True, 0, -1, 2, 2**31, 2**63, 10**400, 0.5, -0.0, 5e-324, 1e50, -1e308),
    *("", "x", "width", "\0", "\ud800", [], [[]], [None], [0, 1], {}, {"type": "box"}),
]
PYTHON_VALUES = [
    *JSON_VALUES,
    *(math.nan, math.inf, b"x", (), (1, 0), ("a", "b", "c"), {0: 1}, len, slice(1), "drop"),
    *(np.float32(2), np.dtype("f2"), np.dtype("i1"), np.array(1), np.zeros((2, 2))),
    *(np.array([]), np.array([7, -7, 0]), np.array(["a", "b"]), np.array([None, [1]], object)),
]
WORDS = [
    "",
    "0",
    "1",
    "-1",
    "2",
    "7",
    "-7",
    "255",
    "19999",
    "2147483647",
    "99999999999999999999",
    "0.5",
]
WORDS += ["1e308", "-1e308", "1e-320", "1e60", "nan", "inf", "-inf", "x", "[]", "null", "\n", "é"]


def with_damaged_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = rng.randrange(len(content)), rng.randrange(len(content))
        span = rng.choice([1, 1, 4, 40])
        content[at : at + span] = rng.choice(
            [b"", rng.randbytes(span), b"\xff" * span, content[other : other + span]]
        )
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def places(value):
    """Every (container, key) at which something in ``value`` can be replaced."""
    if isinstance(value, BaseEstimator):
        value = vars(value)
    if isinstance(value, Record):
        value = value.state, value.arguments
    if isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(value, tuple):
                yield value, key
            yield from places(entry)
    elif isinstance(value, np.ndarray) and value.dtype.names:
        yield from places(tuple(value[name][:3] for name in value.dtype.names))
    elif isinstance(value, np.ndarray) and value.ndim:
        yield from ((value, at) for at in list(np.ndindex(value.shape))[:8])
        if value.dtype == object:
            yield from places(tuple(value.ravel()))


def put_a_wrong_value(whole, values, rng):
    (container, key), (other, other_key) = rng.choices(list(places(whole)), k=2)
    value = copy.deepcopy(other[other_key] if rng.random() < 0.2 else rng.choice(values))
    if isinstance(container, np.ndarray):
        with suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
            container[key] = value
    elif rng.random() < 0.1:
        del container[key]
    else:
        container[key] = value


def put_a_wrong_attribute(record, rng):
    """In the model or one of its steps, and not deep in one of its many trees."""
    state = rng.choice([step for _, step in record.state.get("steps", [("", record)])]).state
    old = state[name := rng.choice(list(state))]
    values = PYTHON_VALUES
    if isinstance(old, np.ndarray) and old.dtype.kind == "f" and rng.random() < 0.7:
        fills = (0, np.nan, np.finfo(old.dtype).max, np.finfo(old.dtype).smallest_subnormal)
        values = [-old, old[:1], old[None], *(np.full_like(old, fill) for fill in fills)]
    state[name] = copy.deepcopy(rng.choice(values))


def with_a_wrong_setting(text, rng):
    """Each name counts once, however many trees repeat it."""
    found = {each[1]: each for each in re.finditer(r'(\w+)(?:=|":"?\[?)([-\d.eE+]+)', text)}
    start, end = found[rng.choice(list(found))].span(2)
    return text[:start] + rng.choice(WORDS) + text[end:]


def with_damaged_opcodes(content, rng):
    """Whole opcodes dropped, repeated or moved, so that the file still parses."""
    starts = [at for _, _, at in pickletools.genops(content)]
    opcodes = [content[start:end] for start, end in pairwise([*starts, len(content)])]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(1, len(opcodes) - 1)
        alike = [each for each in opcodes if each[0] == opcodes[at][0]]
        choices = [[], [opcodes[at]] * 2, [rng.choice(opcodes)], *[[rng.choice(alike)]] * 5]
        opcodes[at : at + 1] = rng.choice(choices)
    return b"".join(opcodes)


def with_damaged_words(text, rng):
    """A line is picked first, so that a header gets as much damage as the long lists."""
    lines = text.split("\n")
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.choice([rng.randrange(len(lines)), rng.randrange(min(len(lines), 40))])
        words = re.split(r"([ =:,\[\]])", lines[at])
        words[rng.randrange(len(words))] = rng.choice([*WORDS, rng.choice(words)])
        lines[at] = rng.choice([*["".join(words)] * 8, "", rng.choice(lines)])
    return "\n".join(lines)
