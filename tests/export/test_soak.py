import math
from functools import partial

from tests.export import soak
from tests.export.engines import on
from tests.export.samples import box


@on("duckdb")
def test_the_soak_passes_and_notices_a_bound_that_moved_by_one_float(db):
    rules = box(("x", 0.1, 0.7), ("y", -3.0, 2.5))
    moved = box(("x", 0.1, math.nextafter(0.7, 1)), ("y", -3.0, 2.5))
    trial = soak.soak_rows(rules, 0).take(slice(500))
    for run in (soak.in_polars, partial(soak.in_database, db)):
        assert soak.mismatches(trial, run) == set()
        assert soak.mismatches(trial, lambda _, cells, run=run: run(moved, cells))
