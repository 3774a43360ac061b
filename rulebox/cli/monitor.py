"""``rulebox monitor``: the short answer for a scheduled job."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import numpy as np
import typer

from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import Data, Model
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import progress, say
from rulebox.files.databases.connect import Recent
from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.rows import RowReader
from rulebox.measure.incidents import Incident, RowLog
from rulebox.measure.periods import Timeline
from rulebox.measure.rows import group_label, time_text
from rulebox.report.blocks import Block, TableBlock, render
from rulebox.report.data_findings import FEED, judge_feed, judge_frozen
from rulebox.report.verdict import (
    Judgement,
    Question,
    findings_of,
    gravest_first,
    reaches,
    verdict_record,
)
from rulebox.report.wording import joined, task_words
from rulebox.rules import InputError, RuleSet, counted, rules_hash, value_text

INCIDENTS = Question("incident", "Incidents")

_FAILED = 1
_MOST_LISTED = 20
# Besides those that windows and the alarm need: enough to show how often rows come and change.
_ROWS_OF_CONTEXT = 100
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@reads_tables
@reads_models
def monitor(
    model: Model,
    data: Data,
    *,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Each row's time. [default: the rules' own column]"),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Judge the rows from then on: 2026-04-01 06:00, or an age: 90m, 7d.",
        ),
    ] = None,
    format: Annotated[Literal["text", "json"], typer.Option(help="A list, or JSON.")] = "text",
    fail_on: Annotated[
        Literal["warning", "failure"] | None,
        typer.Option(
            help="Exit 1 on any incident, gap or frozen column, or only on a standing alarm."
        ),
    ] = None,
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """List the incidents in recent rows, any gap in the feed, and any frozen column.

    An incident is an unbroken alarm or, for rules without one, an unbroken run of rejected rows.

    \b
    Examples:
      rulebox monitor model.pkl april.csv --time taken
      rulebox monitor model.pkl --db plant.db --table pump --since 24h --fail-on warning
    """
    rules = open_model(model, opening, data, reading)
    if not (names := time or rules.time):
        raise InputError("monitor follows rows in time; name the column with --time")
    start, now = (None, None) if since is None else _parse_since(since)
    recent = None if start is None else Recent(rules, names, start, _rows_before(rules))
    with open_data(data, reading, recent=recent) as table, progress("Monitoring"):
        reader = RowReader(table, rules, time=names)
        assert reader.times is not None
        is_judged = _judged_rows(reader.times, start, since)
        log, timeline = RowLog(rules), Timeline(rules)
        has_dates = reader.times.dtype.kind == "M"
        for rows in map(reader.read, table.batches(reader.columns)):
            log.add(rows)
            if has_dates and rows.times is not None:
                timeline.add(rows.times, rows.columns)
        incidents = log.find_incidents(
            is_judged, lambda at: reader.read(table.take(reader.columns, at))
        )
    if is_judged.any():
        judgements = [
            _judge_incidents(rules, incidents, log.count_shortest_series(is_judged)),
            *_judge_times(reader.times, timeline, start, now),
        ]
    else:
        when = "" if start is None else f" since {time_text(start)}"
        text = f"There is no row{when}. Nothing was checked."
        judgements = [FEED.concern("The feed has a gap", text)]
    times = reader.times[is_judged]
    record = {
        "rules_hash": rules_hash(rules),
        "rows": len(times),
        "rejected": log.count_rejected(is_judged),
        "first": times.min() if len(times) else None,
        "last": times.max() if len(times) else None,
    }
    if format == "json":
        listed = [_incident_record(rules, each) for each in incidents]
        record |= {**verdict_record(judgements), "incidents": listed}
        print(json.dumps(record, indent=2, default=lambda moment: moment.item().isoformat()))
    else:
        say(render(_blocks(rules, record, incidents, judgements)))
    if fail_on and reaches(findings_of(judgements), fail_on):
        raise typer.Exit(_FAILED)


def _parse_since(text: str) -> tuple[np.datetime64 | float, datetime | None]:
    """The start in UTC and, if it is counted back from the clock, the time now."""
    if age := re.fullmatch(r"\s*([0-9]{1,6})\s*([smhdw])\s*", text):
        now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        return np.datetime64(now, "us") - np.timedelta64(int(age[1]) * _UNITS[age[2]], "s"), now
    if re.fullmatch(r"\s*-?[0-9]{1,18}(\.[0-9]+)?\s*", text):
        return float(text), None
    try:
        start = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"--since {text}: give a time such as '2026-04-01 06:00', or an age such as 90m or 7d"
        ) from None
    if start.tzinfo is not None:
        start = start.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(start, "us"), None


def _longest_window(rules: RuleSet) -> int:
    return max((window.rows for window in rules.windows.values()), default=1)


def _rows_before(rules: RuleSet) -> int:
    return max(_ROWS_OF_CONTEXT, _longest_window(rules) + (rules.alarm[1] if rules.alarm else 1))


def _judged_rows(times: Any, start: np.datetime64 | float | None, since: str | None) -> Any:
    if start is None or not len(times):
        return ~np.isnan(times)
    if isinstance(start, float) == (times.dtype.kind == "M"):
        holds = "dates" if isinstance(start, float) else "plain numbers"
        raise InputError(
            f"the time column holds {holds}, unlike --since {since}; give one of those"
        )
    return times >= start


def _judge_incidents(rules: RuleSet, incidents: Sequence[Incident], fewest_rows: int) -> Judgement:
    """``fewest_rows`` is the length of the shortest series."""
    if incidents:
        columns = joined(dict.fromkeys(name for each in incidents for name in each.columns))
        text = counted(len(incidents), "incident") + (f", in {columns}." if columns else ".")
        if standing := sum(each.is_standing for each in incidents):
            text += f" At the last row, {standing:,} had not ended."
            return INCIDENTS.concern("An alarm is standing", text, level="failure")
        return INCIDENTS.concern("There were alarms", text)
    title = "Incidents cannot be judged"
    if why := task_words(rules).never_rejects:
        return INCIDENTS.cannot_judge(title, why)
    needed = _longest_window(rules) + (rules.alarm[0] - 1 if rules.alarm else 0)
    if fewest_rows < needed:
        text = (
            f"No alarm was raised, but a series has only {counted(fewest_rows, 'row')}, and one "
            f"can take {needed:,}."
        )
        return INCIDENTS.cannot_judge(title, text)
    return INCIDENTS.no_concern("No alarm was raised.", 0)


def _judge_times(
    times: Any, timeline: Timeline, start: np.datetime64 | float | None, now: datetime | None
) -> Iterator[Judgement]:
    if undated := int(np.isnan(times).sum()):
        text = f"No incident can include the {counted(undated, 'row')} without one."
        yield INCIDENTS.cannot_judge("Some rows have no time", text)
    if times.dtype.kind != "M":
        text = "The time column holds plain numbers, and no dates."
        yield FEED.cannot_judge("Gaps and frozen columns cannot be judged", text)
        return
    first = start.item() if isinstance(start, np.datetime64) else None
    first = first if isinstance(first, datetime) else datetime.min
    yield judge_feed(timeline, first, now)
    yield judge_frozen(timeline, first)


def _incident_record(rules: RuleSet, incident: Incident) -> dict[str, object]:
    machine = dict(zip(rules.selectors, incident.machine, strict=True))
    return {**vars(incident), "machine": machine}


def _blocks(
    rules: RuleSet,
    record: dict[str, Any],
    incidents: Sequence[Incident],
    judgements: Sequence[Judgement],
) -> Iterator[Block]:
    if record["rows"]:
        span = f"from {time_text(record['first'])} to {time_text(record['last'])}"
        yield f"{counted(record['rows'], 'row')} {span}: {record['rejected']:,} rejected."
    if shown := incidents[-_MOST_LISTED:]:
        cells = {
            "Start": [("by " if e.began_earlier else "") + time_text(e.start) for e in shown],
            "End": ["standing" if e.is_standing else time_text(e.end) for e in shown],
            " / ".join(rules.selectors): [_machine_text(each) for each in shown],
            "Rows": [f"{each.rows:,}" for each in shown],
            "Columns": [", ".join(each.columns) for each in shown],
            "Main reason": [each.reason for each in shown],
        }
        cells.pop("", None)
        yield TableBlock.of_columns(cells, "l")
    if len(shown) < len(incidents):
        yield f"Those are the last {len(shown)} incidents. --format json lists all."
    for each in gravest_first(judgements):
        if each.finding:
            yield f"{each.finding.level.capitalize()}: {each.finding.title}. {each.text}"
        else:
            yield each.text


def _machine_text(incident: Incident) -> str:
    return value_text(group_label(["(missing)" if v is None else v for v in incident.machine]))
