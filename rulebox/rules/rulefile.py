"""The rule file: versioned JSON with a stable key order and exact floats."""

import copyreg
import hashlib
import json
from collections import Counter
from typing import Any

import msgspec

from rulebox.rules.bodies import body_of
from rulebox.rules.errors import InputError
from rulebox.rules.limits import TOO_DEEP
from rulebox.rules.ruleset import Document, RuleSet
from rulebox.rules.scoring import Link
from rulebox.rules.values import Frozen

FORMAT, VERSION = "rulebox-rules", 3
# An estimator's pickled state, which holds a rule file.
MODEL_FORMAT, MODEL_VERSION = "rulebox-model", 1

# Later versions only add fields after these, with defaults, so a file of version 1 needs no change.
_FIELDS_IN_VERSION_1 = {
    "Provenance": 8,
    "Coverage": 6,
    "Feature": 4,
    "Reference": 5,
    "Rule": 4,
    "Box": 1,
    "Sphere": 4,
    "Interval": 8,
    "Categories": 4,
    "Missing": 1,
}
# A file needs version 3 if one of these is not at its default. For a new type, name any field.
_FIELDS_ADDED_IN_VERSION_3 = {
    "Coverage": ("false_incidents",),
    "Feature": ("tidying", "window", "reason_text"),
    "RuleSet": ("time", "alarm", "checks", "max_reasons"),
    "Provenance": ("reference_rows",),
    "Reading": ("separators",),
    "Scoring": ("needs_reference", "regression"),
    "Sum": ("averages",),
    "Link": ("offset", "points", "then"),
}

# Indenting millions of coefficients would double a file that nobody reads line by line.
_INDENT_UP_TO_BYTES = 8 * 2**20


def encode_rules(rules: RuleSet) -> str:
    document = {"format": FORMAT, "version": _version(rules)}
    document |= {key: getattr(rules, key) for key in Document.__struct_fields__}
    for key in ("scoring", "time", "alarm", "checks"):
        if not document[key]:
            del document[key]
    if rules.max_reasons == 1:
        del document["max_reasons"]
    encoded = msgspec.json.encode(document)
    if len(encoded) <= _INDENT_UP_TO_BYTES:
        encoded = msgspec.json.format(encoded, indent=2)
    return encoded.decode() + "\n"


def _version(rules: RuleSet) -> int:
    """The earliest version that can hold the rules, so that a signed file keeps its hash."""
    parts: tuple[Frozen, ...]
    parts = (rules.provenance, *rules.features, *rules.rules, *rules.conditions)
    parts += rules.scoring.sums if rules.scoring else ()
    if any(map(_needs_version_3, (rules, *parts))):
        return 3
    return 2 if rules.overlap == "first" or any(map(_needs_version_2, parts)) else 1


def _needs_version_3(part: Frozen) -> bool:
    if isinstance(part, Link) and part.kind == "odds":
        return True
    if added := _FIELDS_ADDED_IN_VERSION_3.get(type(part).__name__):
        names, defaults = part.__struct_fields__[::-1], part.__struct_defaults__[::-1]
        default_of = dict(zip(names, defaults, strict=False))
        if any(getattr(part, name) != default_of.get(name, msgspec.NODEFAULT) for name in added):
            return True
    values = msgspec.structs.astuple(part)
    return any(_needs_version_3(value) for value in values if isinstance(value, Frozen))


def _needs_version_2(part: Frozen) -> bool:
    if (known := _FIELDS_IN_VERSION_1.get(type(part).__name__)) is None:
        return True
    values, defaults = msgspec.structs.astuple(part), part.__struct_defaults__
    added = values[known:]
    if added != defaults[len(defaults) - len(added) :]:
        return True
    return any(_needs_version_2(value) for value in values if isinstance(value, Frozen))


def decode_rules(text: str | bytes) -> RuleSet:
    """Read a rule file. A pickled RuleSet names this function, so its path must not change."""
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
        _check_header(document.pop("format", None), document.pop("version", None))
        json.loads(text, object_pairs_hook=_refuse_repeats, parse_float=len, parse_int=len)
        keys = msgspec.structs.asdict(msgspec.convert(document, Document))
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InputError(f"not a valid rule file: {error}") from None
    try:
        body = body_of(*(keys.pop(key) for key in ("rules", "overlap", "vote", "scoring")))
        return RuleSet(**keys, body=body)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"not a valid rule file: {error}") from None


# A rule set is pickled as its rule file, which every later release can read.
copyreg.pickle(RuleSet, lambda rules: (decode_rules, (encode_rules(rules),)))


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """A person would read the first of two values, and the decoder would take the last."""
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"not a valid rule file: an object has the key {key!r} twice; delete one")


def _check_header(name: object, version: object) -> None:
    if name != FORMAT:
        raise InputError(f'not a rule file: its "format" is not "{FORMAT}"')
    if type(version) is not int or version < 1:
        raise InputError('not a valid rule file: it has no "version" number')
    refuse_newer("rule file", version, VERSION)


def refuse_newer(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"the {what} has format version {version}, and this rulebox reads up to "
            f"version {newest}; upgrade rulebox"
        )


def rules_hash(rules: RuleSet) -> str:
    """The SHA-256 of the rule file, so that ``sha256sum rules.json`` checks it."""
    return hashlib.sha256(encode_rules(rules).encode()).hexdigest()
