"""scikit-learn's OneHotEncoder and OrdinalEncoder, as stages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulebox.convert.estimator_view import EstimatorView, Record
from rulebox.convert.stages import REFUSED, Column, Encode, Pick, Scale, as_key
from rulebox.rules import InputError, Value, limits

_IN_NO_COLUMN = -1.0
_NUMBER_TYPE = re.compile(
    r"u?int(8|16|32|64)?|float(16|32|64)?|bool_?|long|double|[iu][1248]|f[248]"
)


@dataclass(frozen=True)
class _Grouping:
    """One column's categories and the group of each. Infrequent ones share the last group."""

    categories: list[Value | None]
    groups: list[int]
    infrequent: int | None


def one_hot(encoder: EstimatorView, columns: Sequence[Column]) -> Iterator[Column]:
    # Older releases spell two attributes differently.
    sparse = encoder.flag("sparse_output" if "sparse_output" in encoder.attributes else "sparse")
    drop = "_drop_idx_after_grouping"
    dropped = encoder.each(drop if drop in encoder.attributes else "drop_idx_", len(columns))
    policy = encoder.get("handle_unknown", str)
    # Before 1.8, whatever its documentation says, "warn" does not join the infrequent categories.
    if policy == "warn" and encoder.is_older_than(1, 8):
        policy = "ignore"
    for at, (column, grouping) in enumerate(_groupings(encoder, columns)):
        unseen = REFUSED if policy == "error" else _IN_NO_COLUMN
        if policy in ("infrequent_if_exist", "warn") and grouping.infrequent is not None:
            unseen = grouping.infrequent
        codes = dict(zip(grouping.categories, grouping.groups, strict=True))
        encoded = replace(column, sparse=sparse).then(_encode(encoder, codes, unseen))
        count = max(grouping.groups, default=-1) + 1
        skipped = [] if dropped[at] is None else encoder.positions(drop, [dropped[at]], count)
        yield from (encoded.then(Pick(code)) for code in range(count) if code not in skipped)


def ordinal(encoder: EstimatorView, columns: Sequence[Column]) -> Iterator[Column]:
    refuses = encoder.get("handle_unknown", str) == "error"
    unseen = REFUSED if refuses else encoder.number("unknown_value")
    missing = encoder.get("_missing_indices", dict)
    missing_code = (
        np.nan if encoder.is_older_than(1, 1) else encoder.number("encoded_missing_value")
    )
    for at, (column, grouping) in enumerate(_groupings(encoder, columns)):
        # The missing category takes no part in grouping: it keeps its own position as its code.
        positions = [missing[at]] if at in missing else []
        kept = encoder.positions("_missing_indices", positions, len(grouping.categories))
        codes: dict[Value | None, float] = {
            category: missing_code if group in kept else group
            for category, group in zip(grouping.categories, grouping.groups, strict=True)
        }
        # A small dtype wraps or rounds large codes.
        with np.errstate(all="ignore"):
            stored = np.array([*codes.values()]).astype(_output_type(encoder)).astype(float)
        codes = dict(zip(codes, stored.tolist(), strict=True))
        yield replace(column, sparse=False).then(_encode(encoder, codes, unseen))


def _groupings(
    encoder: EstimatorView, columns: Sequence[Column]
) -> Iterator[tuple[Column, _Grouping]]:
    mappings = encoder.each("_default_to_infrequent_mappings", len(columns))
    arrays = encoder.each("categories_", len(columns))
    for column, array, mapping in zip(columns, arrays, mappings, strict=True):
        if isinstance(column.reader, Scale):
            raise InputError(
                f"the {encoder.name} takes scaled values as its categories; encode the raw column"
            )
        categories = [as_key(value) for value in encoder.values("categories_", array)]
        if len(categories) > limits.MAX_ENCODED_CATEGORIES:
            raise InputError(
                f"the {encoder.name} has a column past the limit of "
                f"{limits.MAX_ENCODED_CATEGORIES:,} categories; group rare ones beforehand"
            )
        every = list(range(len(categories)))
        if mapping is None or not encoder.flag("_infrequent_enabled"):
            yield column, _Grouping(categories, every, None)
            continue
        groups = encoder.positions("_default_to_infrequent_mappings", mapping, len(categories))
        padded = (groups + every[len(groups) :])[: len(every)]
        yield column, _Grouping(categories, padded, max(groups, default=None))


def _encode(encoder: EstimatorView, codes: Mapping[Value | None, float], unseen: float) -> Encode:
    return Encode(codes, unseen, narrow=_output_type(encoder) in (np.float32, np.float16))


def _output_type(encoder: EstimatorView) -> np.dtype[Any]:
    given = encoder.attributes.get("dtype")
    name = given.name if isinstance(given, Record | np.dtype) else getattr(given, "__name__", given)
    name = name.rpartition(".")[2] if isinstance(name, str) else ""
    if not _NUMBER_TYPE.fullmatch(name):
        raise InputError(f"the {encoder.name} has an unusual dtype; leave it at float64")
    return np.dtype(name)
