"""A model's whole life on PostgreSQL, from the first fit to its replacement."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from rulebox import load_rules
from rulebox.rules import rules_hash
from tests.export.engines import on
from tests.report.cases import Page

COLUMNS = {
    "taken": "timestamp",
    "machine": "text",
    "heat": "float",
    "flow": "float",
    "state": "text",
}
ROWS_A_WEEK = 336
RECALIBRATED = "2026-03-02"


def readings():
    """Sixteen weeks of two machines. From the ninth, the heat sensor of B reads 8 higher."""
    random, rows = np.random.default_rng(0), 16 * ROWS_A_WEEK
    taken = pd.date_range("2026-01-05", periods=rows, freq="30min")
    is_b = np.arange(rows) % 2 == 1
    leaks = (random.random(rows) < 0.05) & (taken >= "2026-04-06")
    heat = random.normal(60, 2, rows) + 20 * is_b + 8 * (is_b & (taken >= RECALIBRATED))
    values = taken, np.where(is_b, "B", "A"), heat, random.normal(5, 0.5, rows) - 4 * leaks
    return pd.DataFrame(dict(zip(COLUMNS, (*values, np.where(leaks, "leak", "ok")), strict=True)))


@on("postgres")
def test_fit_install_drift_report_edit_retrain_compare_and_verify(cli, db):
    rows = readings()
    early = rows.taken < RECALIBRATED
    table = db.table(COLUMNS, rows[early].to_numpy().tolist())
    view, url = f"{table}_scored", ("--db", db.target["db"])

    def run(*arguments, code=0):
        ran = cli(*arguments)
        assert ran.code == code, ran.out + ran.err
        return ran.out

    def fit(where, model):
        columns = "--use", "heat", "--use", "flow", "--by", "machine", "--coverage", 0.99
        run("fit", *url, "--table", table, "--where", where, *columns, "--time=taken", "-o", model)

    def install(model):
        db.run(f"DROP VIEW IF EXISTS {view}")
        db.run(
            run("export", model, "--to=sql", "--dialect=postgres", "--form=view", "--table", table)
        )
        assert "Passed" in run("verify", model, *url, "--table", view)

    def rejected(where):
        query = (
            f"SELECT 1 - avg(rulebox_accepted)::float8 FROM {view} WHERE state = 'ok' AND {where}"
        )
        return db.run(query)[0][0]

    def download(where, name):
        selected = db.run(f"SELECT {', '.join(COLUMNS)} FROM {table} WHERE {where}")
        pd.DataFrame(selected, columns=list(COLUMNS)).to_csv(name, index=False)

    fit("taken < '2026-02-02'", "first.pkl")
    install("first.pkl")
    assert rejected("taken >= '2026-02-02'") < 0.03

    db.insert(table, rows[~early].reset_index().to_numpy().tolist())
    assert rejected(f"taken >= '{RECALIBRATED}' AND machine = 'B'") > 0.7
    download("taken >= '2026-02-02' AND taken < '2026-04-06'", "since.csv")
    watch = "--time", "taken", "--every", "week", "--no-lime", "--findings", "findings.json"
    run("report", "first.pkl", "since.csv", *watch, "-o", "audit.html")
    findings = {
        f["id"]: f["text"] for f in json.loads(Path("findings.json").read_text())["findings"]
    }
    assert findings["lasting-shift"].startswith(f"Since the week of {RECALIBRATED}")
    assert "Main reasons: heat (" in findings["lasting-shift"]

    settled = f"taken >= '{RECALIBRATED}' AND taken < '2026-04-06'"
    download(settled, "settled.csv")
    (rule,) = (r for r in load_rules("first.pkl").rules if r.region.conditions[0].values == ("B",))
    run(
        "edit", "first.pkl", "settled.csv", "--rule", rule.id, "--set=heat=82:94", "-o", "edit.json"
    )
    assert f"The view {view} is stale" in run("verify", "edit.json", *url, "--table", view, code=1)
    install("edit.json")
    recounted = load_rules("edit.json").provenance.coverage.estimate
    assert abs(1 - rejected(settled) - recounted) < 1e-6 and recounted > 0.97

    fit(settled, "second.pkl")
    download("taken >= '2026-04-06'", "latest.csv")
    labels = "--label", "state", "--target", "ok"
    run("diff", "first.pkl", "second.pkl", "latest.csv", *labels, "-o", "change.html", code=1)
    change = Page(Path("change.html").read_text(encoding="utf-8"))
    assert "Fewer false alarms, and no clear rise in other errors" in change.text["verdict"]
    moved = Path("change.html").read_text(encoding="utf-8").replace("&#39;", "'")
    assert "('normal', machine 'B')" in moved and "more in scales or weights" not in moved
    assert rules_hash(load_rules("second.pkl"))[:16] in change.text["sign-off"]

    assert f"The view {view} is stale" in run("verify", "second.pkl", *url, "--table", view, code=1)
    install("second.pkl")
    assert rejected("taken >= '2026-04-06'") < 0.03
