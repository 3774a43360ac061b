"""Planted defects in real taxi trips that a default fit catches, with and without checks.

python examples/benchmarks/checks.py --data DIR
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from datasets import print_table


def rejected_by_kind(folder, options):
    """Fit and predict from the command line. Gives each kind's rejected rows and all its rows."""
    with tempfile.TemporaryDirectory() as scratch:
        model, answers = Path(scratch, "taxi.json"), Path(scratch, "answers.parquet")
        for command in (
            ["fit", folder / "taxi_train.csv", "--coverage", "0.99", *options, "-o", model],
            ["predict", model, folder / "taxi_test.csv", "-o", answers],
        ):
            subprocess.run(
                [sys.executable, "-m", "rulebox", *command], check=True, capture_output=True
            )
        counts = duckdb.read_parquet(str(answers)).aggregate(
            "kind, sum(1 - rulebox_accepted), count(*)"
        )
        return {kind: (rejected, rows) for kind, rejected, rows in counts.fetchall()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with business/")
    folder = parser.parse_args().data / "business"
    checked, plain = (rejected_by_kind(folder, options) for options in ([], ["--no-checks"]))
    print_table(
        ["Kind of row", "Rows", "Rejected", "With `--no-checks`"],
        (
            [kind, str(rows), str(rejected), str(plain[kind][0])]
            for kind, (rejected, rows) in sorted(checked.items())
        ),
    )
