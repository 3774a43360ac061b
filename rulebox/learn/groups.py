"""Rules for each machine or product: any learner, run once for each value of some columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from rulebox.learn.arrays import Positions
from rulebox.learn.calibration import most_coverage, rows_needed
from rulebox.learn.column_kinds import as_whole_categories
from rulebox.learn.parameters import Settings
from rulebox.learn.training import Learned, Remark, Training, join_remarks
from rulebox.measure.rows import group_label
from rulebox.measure.shares import Estimate, pool_shares
from rulebox.rules import (
    MAX_WHOLE_CATEGORY,
    Acceptance,
    Categories,
    Coverage,
    FalseIncidents,
    InputError,
    Region,
    Value,
    counted,
    listed,
    require_distinct,
)

_MOST_GROUPS = 1_000
# Below this, bounds rest on a handful of extreme rows, whatever the coverage.
_THIN_ROWS = 50


@dataclass(frozen=True)
class _Group:
    """``rows`` are positions in the whole training table."""

    values: tuple[Value, ...]
    rows: Positions
    training: Training
    learned: Learned

    @property
    def value(self) -> Value:
        return group_label(self.values)

    @property
    def size(self) -> int:
        return _rows_to_accept(self.training)


def with_group_column(training: Training, by: object) -> Training:
    """Check the column that names the groups. Whole numbers in it become categories."""
    columns = training.columns
    if not isinstance(by, str) or by not in columns.names:
        raise InputError(f"by names {by!r}, but the columns are {listed(columns.names)}")
    if (column := columns[by]).dtype == object:
        return training
    present = column[~np.isnan(column)]
    if not np.all((present == np.round(present)) & (np.abs(present) < MAX_WHOLE_CATEGORY)):
        raise InputError(f"{by!r} holds measurements; by needs a column of names or whole numbers")
    whole = as_whole_categories(column)
    return replace(
        training, columns=replace(columns, arrays={**columns.arrays, by: whole}, matrix=None)
    )


def learn_by_group(
    learn: Callable[[Training, Settings], Learned], training: Training, settings: Settings
) -> Learned:
    """Each group gets the rules that it would get alone, and only those judge its rows.

    Rows of no group are rejected, so the groups make up for them as far as is sensible.
    """
    by, coverage = settings.by, settings.coverage
    require_distinct("the columns of by", by)
    if len(by) == len(training.given_names):
        raise InputError(
            f"there is no column to learn from beside {listed(by)}, which names the groups"
        )
    positions = _positions(training, by)
    grouped = sum(int(training.is_normal[rows].sum()) for rows in positions.values())
    if 0 < grouped < (total := _rows_to_accept(training)):
        needed = min(coverage * total / grouped, most_coverage(coverage))
        settings = replace(settings, coverage=needed)
    others = training.select(name for name in training.given_names if name not in by)
    groups, refused = [], dict[str, list[Value]]()
    for value, rows in positions.items():
        try:
            own = _with_own_classes(others.take(rows))
            groups.append(_Group(value, rows, own, learn(own, settings)))
        except InputError as error:
            refused.setdefault(str(error), []).append(group_label(value))
    if not groups:
        raise InputError(f"no value of {listed(by)} could be learned: {next(iter(refused))}")
    derived = {feature.name: feature for group in groups for feature in group.learned.derived}
    names = (*training.given_names, *derived)
    regions = [pair for group in groups for pair in _regions(group, by, names)]
    nearest = any(group.learned.overlap == "nearest" for group in groups)
    one_metric = len({region.norm for _, region in regions}) == 1
    set_aside = [g.rows[g.learned.set_aside] for g in groups if g.learned.set_aside is not None]
    unnamed = training.columns.rows - sum(map(len, positions.values()))
    return Learned(
        regions,
        overlap="nearest" if nearest and one_metric else "margin",
        coverage=_coverage(groups, training, coverage),
        notes=tuple(_notes(" / ".join(by), groups, refused, unnamed)),
        set_aside=np.sort(np.concatenate(set_aside)) if set_aside else None,
        derived=tuple(derived.values()),
    )


def _positions(training: Training, by: Sequence[str]) -> dict[tuple[Value, ...], Positions]:
    rows: dict[tuple[Value, ...], list[int]] = {}
    for at, value in enumerate(zip(*(training.columns[name].tolist() for name in by), strict=True)):
        if None not in value:
            rows.setdefault(value, []).append(at)
    if not 1 <= len(rows) <= _MOST_GROUPS:
        raise InputError(
            f"{listed(by)} has {len(rows):,} different values, and by takes 1 to {_MOST_GROUPS:,}; "
            "name the column with each row's machine or product"
        )
    return {value: np.array(rows[value], dtype=np.intp) for value in sorted(rows)}


def _with_own_classes(training: Training) -> Training:
    if training.one_class:
        if not _rows_to_accept(training):
            raise InputError("every row is a known outlier")
        return training
    present, codes = np.unique(training.codes, return_inverse=True)
    return replace(training, classes=tuple(training.classes[c] for c in present), codes=codes)


def _rows_to_accept(training: Training, label: Value | None = None) -> int:
    if label is not None:
        return int(np.count_nonzero(training.codes == training.classes.index(label)))
    return int(np.count_nonzero(training.is_normal))


def _regions(
    group: _Group, by: Sequence[str], names: Sequence[str]
) -> Iterator[tuple[Value, Region]]:
    pairs = zip(by, group.values, strict=True)
    selectors = [Categories(name, (value,), selects=True) for name, value in pairs]
    own_names = (*group.training.given_names, *(feature.name for feature in group.learned.derived))
    for label, region in group.learned.regions:
        widened = region.rearranged(own_names, names)
        yield label, widened.with_conditions((*selectors, *region.conditions))


def _coverage(groups: Sequence[_Group], whole: Training, requested: float) -> Coverage | None:
    measured = [(g, c) for g in groups if (c := g.learned.coverage) is not None and c.rows]
    if not measured:
        return None
    by_group = tuple(Acceptance(g.value, c.rows, c.estimate, c.low, c.high) for g, c in measured)
    in_time = any(coverage.by_block for _, coverage in measured)
    pooled = partial(_pool, together=in_time)
    by_class = []
    for label in whole.labels if len(whole.labels) > 1 else ():
        shares = [
            (_rows_to_accept(group.training, label), share)
            for group, coverage in measured
            for share in _class_shares(group, coverage)
            if share.label == label
        ]
        if shares:
            by_class.append(Acceptance(label, *pooled(shares, _rows_to_accept(whole, label))))
    sized = [(group.size, share) for (group, _), share in zip(measured, by_group, strict=True)]
    total, by_block = _rows_to_accept(whole), []
    for at, blocks in enumerate(zip_longest(*(c.by_block for _, c in measured)), 1):
        shares = [(block.rows, block) for block in blocks if block]
        size = sum(rows for rows, _ in shares) * total / sum(rows for rows, _ in sized)
        by_block.append(Acceptance(f"block {at}", *pooled(shares, size)))
    return Coverage(
        float(requested),
        *pooled(sized, total),
        by_class=tuple(by_class),
        by_group=by_group,
        by_block=tuple(by_block),
        false_incidents=_pool_incidents([coverage.false_incidents for _, coverage in measured]),
    )


def _pool_incidents(found: Sequence[FalseIncidents | None]) -> FalseIncidents | None:
    """Machines run side by side, so their rates add up."""
    if not (known := [each for each in found if each is not None]):
        return None
    count = sum(each.count for each in known)
    timed = [(each.count, each.weeks) for each in known if each.weeks]
    if len(timed) < len(known):
        return FalseIncidents(count)
    weeks = count / sum(n / own for n, own in timed) if count else min(own for _, own in timed)
    return FalseIncidents(count, float(f"{weeks:.6g}"))


def _class_shares(group: _Group, coverage: Coverage) -> Sequence[Acceptance]:
    whole = coverage.rows, coverage.estimate, coverage.low, coverage.high
    return coverage.by_class or [Acceptance(group.training.labels[0], *whole)]


def _pool(
    shares: Sequence[tuple[int, Acceptance]], total: float, *, together: bool
) -> tuple[int, float, float, float]:
    """Shares weighted by their groups' rows, of ``total``: the rest count as tried and rejected.

    Over time, machines can drift ``together``.
    """
    pooled = pool_shares([(n, Estimate.of(share)) for n, share in shares], total, together=together)
    tried = sum(share.rows for _, share in shares) * total / sum(rows for rows, _ in shares)
    return round(tried), *pooled.stored


def _notes(
    by: str, groups: Sequence[_Group], refused: dict[str, list[Value]], unnamed: int
) -> Iterator[str]:
    if unnamed:
        yield f"{by} is missing in {counted(unnamed, 'training row')}. Such rows are rejected."
    for reason, values in refused.items():
        yield f"{by} {listed(values)} got no rules, so its rows are rejected: {reason}."
    if thin := [group for group in groups if group.size < _enough_rows(group)]:
        sizes = ", ".join(f"{g.value!r} ({counted(g.size, 'row')})" for g in thin[:8])
        more = f" and {len(thin) - 8:,} more" if len(thin) > 8 else ""
        yield (
            f"The evidence is thin for {by} {sizes}{more}. With so few rows, the rules may reject "
            "more new rows than was asked for."
        )
    same: dict[str, list[Value]] = {}
    alike: dict[tuple[str, str], dict[Value, Remark]] = {}
    for group in groups:
        for note in group.learned.notes:
            if isinstance(note, Remark):
                alike.setdefault((note.wording, note.subject), {})[group.value] = note
            else:
                same.setdefault(note, []).append(group.value)
    for note, values in same.items():
        yield note if len(values) == len(groups) else f"For {by} {listed(values)}: {note}"
    for notes in alike.values():
        yield f"For {by} {listed(list(notes))}: {join_remarks(list(notes.values()))}"


def _enough_rows(group: _Group) -> int:
    coverage = group.learned.coverage
    return max(_THIN_ROWS, rows_needed(coverage.requested) if coverage else 0)
