"""Results as JSON. Nothing is left out or shortened, and rows count from 1 as on a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import msgspec

from rulebox.engine.columns import Columns
from rulebox.explain.changes import ChangeLimits, measure_text
from rulebox.explain.diff import RuleDiff
from rulebox.explain.importance import feature_importance
from rulebox.explain.lime import LimeComparison
from rulebox.explain.reasons import explain_in_batches
from rulebox.explain.scores import method_text
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.describe.bodies import present
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rows import RowNames
from rulebox.rules import RuleSet, formula_text


def model_record(rules: RuleSet) -> dict[str, object]:
    return {
        **imitation_mark(rules),
        "summary": describe_model(rules),
        "provenance": rules.provenance,
        "features": [feature.name for feature in rules.features],
        "formulas": {f.name: formula_text(f.formula) for f in rules.features if f.formula},
        **(
            {"windows": rules.windows, "time": rules.time, "alarm": rules.alarm}
            if rules.needs_order
            else {}
        ),
        "labels": rules.labels,
        "rejected_label": rules.rejected_label,
        **present(rules).record(),
        "checks": [{"sentence": c.sentence, **msgspec.to_builtins(c)} for c in rules.checks],
    }


def imitation_mark(*models: RuleSet) -> dict[str, object]:
    """The key that heads a document about an imitation."""
    remarks = [" ".join(found) for found in map(imitation_remarks, models) if found]
    return {"imitation": remarks} if remarks else {}


def row_record(result: msgspec.Struct, position: int, names: RowNames) -> dict[str, object]:
    fields = {k: v for k, v in msgspec.structs.asdict(result).items() if k != "row"}
    return {"row": position + 1, "id": names.key(position), **fields}


def json_lines(record: Mapping[str, object], rows: Iterable[object] | None = None) -> Iterator[str]:
    """An indented document, ending in ``rows`` with one on each line, so that they can stream."""
    text = msgspec.json.format(msgspec.json.encode(record)).decode()
    if rows is None:
        yield text + "\n"
        return
    yield text.removesuffix("\n}") + ',\n  "rows": ['
    for at, row in enumerate(rows):
        yield ("," if at else "") + "\n    " + msgspec.json.encode(row).decode()
    yield "\n  ]\n}\n"


def model_json(rules: RuleSet) -> Iterator[str]:
    return json_lines(model_record(rules) | {"importance": feature_importance(rules)})


def reasons_json(
    rules: RuleSet,
    columns: Columns,
    names: RowNames,
    picked: Sequence[int] | None,
    limits: ChangeLimits,
) -> Iterator[str]:
    """The reasons of the ``picked`` rows, or of all."""
    record = {
        **imitation_mark(rules),
        "importance": feature_importance(rules, columns),
        "measure": measure_text(rules, limits),
        "method": method_text(rules),
    }
    batches = explain_in_batches(rules, columns, picked or range(columns.rows), limits)
    rows = (row_record(reasons, at, names) for at, reasons in chain.from_iterable(batches))
    return json_lines(record, rows)


def comparison_json(rules: RuleSet, comparison: LimeComparison, names: RowNames) -> Iterator[str]:
    record = {name: v for name, v in vars(comparison).items() if name not in ("rows", "_index")}
    rows = (
        row_record(row, row.row, names) | {"reasons": row_record(row.reasons, row.row, names)}
        for row in comparison.rows
    )
    return json_lines(imitation_mark(rules) | record, rows)


def diff_json(
    old: RuleSet, new: RuleSet, diff: RuleDiff, names: RowNames, judged: Mapping[str, object]
) -> Iterator[str]:
    """``judged`` has the verdict and errors. With data, ``rows`` are those whose answer flips."""
    record = {**imitation_mark(old, new), "differs": diff.differs, **msgspec.structs.asdict(diff)}
    del record["flips"]
    record |= judged
    if diff.flips is None:
        return json_lines(record)
    rows = (row_record(flip, flip.row, names) for flip in diff.flips)
    return json_lines(record | {"compared": diff.flips.compared}, rows)
