"""Orders and claims as users save them: checks, dates and codes through every command."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulebox import load_rules
from rulebox.rules import DateOrder, Lookup
from tests.learn.samples import later, orders


@pytest.mark.slow
def test_checks_go_through_every_command(cli):
    table = orders(300).assign(number=[f"A{at}" for at in range(300)])
    table.loc[7, "total"] = round(table.total[7] + 1, 2)
    table.to_csv("orders.csv", index=False)
    table.to_parquet("orders.parquet")
    fitted = cli("fit", "orders.csv", "--max-rules", "1", "-o", "m.json")
    assert "total = net + tax + freight, to within 0.005 (1)" in fitted.out
    told = cli("explain", "m.json", "orders.parquet", "--id", "number").out
    total = table.total[7]
    assert "is broken by A7." in told
    told = cli("explain", "m.json", "orders.csv", "--row", "8").out
    assert f"total is {total:.2f}, but its parts add up to {total - 1:.2f}" in told
    with duckdb.connect("shop.duckdb") as db:
        db.execute(
            "CREATE TABLE orders AS SELECT * REPLACE (total::DECIMAL(9, 2) AS total, "
            "arrived::DATE AS arrived, sent::TIMESTAMPTZ AS sent) FROM 'orders.parquet'"
        )
    verified = cli("verify", "m.json", "orders.csv", "--db", "shop.duckdb", "--table", "orders")
    assert verified.code == 0, verified.out
    assert cli("edit", "m.json", "orders.csv", "--drop", "sent", "-o", "less.json").code == 0
    assert "Check removed: sent is not before placed." in cli("diff", "m.json", "less.json").out
    assert cli("report", "m.json", "orders.csv", "-o", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Broken here" in page and "arrived is not before the day of sent" in page
    plain = cli("fit", "orders.csv", "--no-checks", "--max-rules", "1", "-o", "plain.json")
    assert "Left out (dates or times)" in plain.out and not load_rules("plain.json").checks


@pytest.mark.parametrize("saved", ["day first", "unix", "the time"])
def test_the_order_of_dates_is_found_however_they_are_saved(cli, saved):
    rng = np.random.default_rng(0)
    start = later(rng, pd.Timestamp("2024-01-01"), 8000, 200)
    dates = pd.DataFrame({"start_time": start, "end_time": later(rng, start, 30, 200)})
    if saved == "unix":
        dates = (dates - pd.Timestamp(0)) // pd.Timedelta("1s")
    spelling = "%d/%m/%Y %H:%M:%S" if saved == "day first" else None
    dates.assign(km=rng.normal(9, 1, 200)).to_csv("trips.csv", index=False, date_format=spelling)
    time = ["--time", "start_time"] if saved == "the time" else []
    assert cli("fit", "trips.csv", *time, "-o", "m.json").code == 0
    assert (
        DateOrder(column="end_time", earlier="start_time", broken=0) in load_rules("m.json").checks
    )
    rows = Path("trips.csv").read_text().replace("start_time,end_time", "end_time,start_time")
    Path("back.csv").write_text(rows)
    assert cli("predict", "m.json", "back.csv").out.count("end_time is before start_time") == 200


def test_codes_get_no_range_and_only_a_key_in_use_is_stored(cli):
    rng = np.random.default_rng(0)

    def claims(rows, first):
        branch = rng.integers(1, 60, rows)
        return pd.DataFrame(
            {
                "policy_number": rng.integers(first, first + 50_000, rows),
                "zip": rng.choice([30110, 30342, 31207], rows),
                "branch_id": branch,
                "region": np.array(["north", "south", "west"])[branch % 3],
                "agent": [f"agent{at}" for at in rng.geometric(0.02, rows)],
                "amount": rng.normal(800, 90, rows).round(2),
            }
        )

    claims(1500, 410_000).to_csv("old.csv", index=False)
    assert "Left out (identifier): policy_number" in cli("fit", "old.csv", "-o", "m.json").out
    rules, new = load_rules("m.json"), claims(500, 460_000)
    assert [check.key for check in rules.checks if isinstance(check, Lookup)] == ["branch_id"]
    assert rules.accepts(new).mean() > 0.9 and "agent1" not in Path("m.json").read_text()
    assert not rules.accepts(new.assign(zip=30200)).any()
    assert not rules.accepts(new.assign(branch_id=77)).any()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["101", "205", "101,205", "205,310,412", "", "412"], "category"),
        (["950", "120", "250,000", "1,205,310", "", "500"], "number"),
    ],
)
def test_a_list_of_codes_is_no_number(cli, cells, kind):
    volts = np.random.default_rng(0).normal(12, 0.3, 60).round(2)
    pd.DataFrame({"volts": volts, "alarms": cells * 10}).to_csv("log.csv", index=False)
    assert ("were read as" in cli("fit", "log.csv", "-o", "m.json").err) == (kind == "number")
    assert json.loads(Path("m.json").read_text())["features"][1]["kind"] == kind
