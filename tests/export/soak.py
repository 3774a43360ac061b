"""Run millions of hard rows through the engines: python -m tests.export.soak [ROWS] [ENGINE]...

Each rule set and each row goes to one engine, so no row is counted twice. The answers wanted are
the rule set's, and the oracle confirms a few of them in every set. It exits 1 on any mismatch.
"""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rulebox import to_sql
from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows.boundaries import bisected
from rulebox.export.hard_rows.rows import TrialRows, hard_rows
from rulebox.export.hard_rows.space import Space
from tests import oracle
from tests.export.engines import DATABASES, selected
from tests.export.frames import frame_of_columns, scorer
from tests.generated import random_derived_rules, random_rules, random_scored_rules

# Each engine's percentage of the rows. The quick ones take more.
SHARES = {"polars": 30, "duckdb": 25, "clickhouse": 25, "postgres": 6, "sqlite": 6}
SHARES |= {"trino": 3, "spark": 2, "mysql": 2, "bigquery": 1}
_KINDS = (random_rules, random_derived_rules, random_scored_rules)
# The evaluator limits the size of a result.
_MOST_ROWS = {"bigquery": 2_000}
_RAYS = 8_000
_CONFIRMED = 20


def soak_rows(rules, seed):
    """Distinct rows: the two either side of a border, on each of many rays that cross one.

    Each is also copied with one value on a bound, a float off it, extreme, missing or unseen.
    """
    space = Space(rules)
    rng = space.rng = np.random.default_rng(seed)
    starts, ends = [], []
    for rule in rules.rules:
        starts.append(near := space.scattered(rule.region, _RAYS // len(rules)))
        ends.append(near + 3 * rng.normal(size=near.shape) * space.units(rule.region))
    near, far = np.concatenate(starts), np.concatenate(ends)
    before = rules.predict(space.columns(near))
    crosses = before != rules.predict(space.columns(far))
    if not crosses.any():
        return None

    def is_unchanged(points):
        return rules.predict(space.columns(points)) == before[crosses]

    borders = np.concatenate(bisected(is_unchanged, near[crosses], far[crosses]))
    edges, copies = hard_rows(space, 2000).trial.columns, borders.copy()
    changed = rng.integers(len(space.names), size=len(copies))
    for axis, name in enumerate(space.names):
        pool = space.pools.get(name)
        values = [*range(len(pool)), np.nan] if pool else np.unique(edges[name])
        copies[changed == axis, axis] = rng.choice(values, (changed == axis).sum())
    points = np.concatenate([borders, copies])
    _, distinct = np.unique(points.view(f"V{points[0].nbytes}"), return_index=True)
    points = points[rng.permutation(distinct)]
    origins, blank = np.full(len(points), "", object), rng.random(len(points)) < 0.5
    return TrialRows(rules, space.columns(points), origins, blank)


def answers_of(rules):
    return list(evaluator(rules).program.answers(reasons=True))


def in_polars(rules, cells):
    scored = scorer(rules)(frame_of_columns(rules, cells), reasons=True)
    return {answer: scored[f"rulebox_{answer}"].to_list() for answer in answers_of(rules)}


def in_database(db, rules, cells):
    """Every form. A view holds the same query as a select."""
    kinds = {feature.name: feature.category_type or "float" for feature in rules.used_features}
    table = db.table(kinds, rows := list(zip(*cells.values(), strict=True)))
    query = to_sql(rules, dialect=db.dialect, form="select", table=table, reasons=True)
    query = query.removesuffix(";")
    names = ", ".join(f"rulebox_{answer}" for answer in answers_of(rules))
    ids, *found = zip(*sorted(db.run(f"SELECT id, {names} FROM (\n{query}\n) AS q")), strict=True)
    assert ids == tuple(range(len(rows)))
    answers = dict(zip(answers_of(rules), found, strict=True))
    for form in ("where", "outliers"):
        answers[form] = np.bincount(selected(db, rules, table, form), minlength=len(rows)).tolist()
    db.drop(table)
    return answers


def mismatches(trial, run):
    """The rows on which any answer differs."""
    wanted = trial.expected(answers_of(rules := trial.rules))
    blanks = dict.fromkeys(rules.names)
    confirmed = trial.take(slice(_CONFIRMED)).records()
    labels = [oracle.predict(rules, blanks | row) for row in confirmed]
    assert labels == wanted["label"][:_CONFIRMED]
    wanted |= {"where": wanted["accepted"], "outliers": [not yes for yes in wanted["accepted"]]}
    found = run(rules, {feature.name: trial.cells(feature) for feature in rules.used_features})
    return {
        at
        for answer, values in found.items()
        for at, (value, right) in enumerate(zip(values, wanted[answer], strict=True))
        if value != right
    }


def soak(engine, run, rows):
    """Prints a running count, and gives the number of rows that differ."""
    done = wrong = sets = 0
    count = 100_000 * (1 + list(SHARES).index(engine))
    while done < rows:
        count += 1
        make, seed = _KINDS[count % 3], count // 3
        if not (rules := make(seed)).used_features or not (trial := soak_rows(rules, count)):
            continue
        size = _MOST_ROWS.get(engine, len(trial))
        parts = {at: trial.take(slice(at, at + size)) for at in range(0, len(trial), size)}
        differing = sorted(at + row for at, part in parts.items() for row in mismatches(part, run))
        done, wrong, sets = done + len(trial), wrong + len(differing), sets + 1
        if differing:
            print(
                f"{engine} differs on {make.__name__}({seed}):", trial.take(differing[:1]).records()
            )
        if done >= rows or sets % 10 == 0:
            print(f"{engine}: {sets:,} rule sets, {done:,} rows, {wrong:,} differ", flush=True)
    return wrong


def main(rows="10000000", *engines):
    wrong = 0
    for engine in engines or SHARES:
        with TemporaryDirectory() as folder:
            kind = DATABASES.get(engine)
            with kind.start(Path(folder), sys.exit) if kind else nullcontext() as db:
                run = partial(in_database, db) if kind else in_polars
                wrong += soak(engine, run, int(rows) * SHARES[engine] // 100)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
