import numpy as np
import pytest

from rulebox.engine.columns import infer_columns
from rulebox.measure.shares import share
from rulebox.measure.statistics import data_hash, evenly_spaced, row_hashes, with_references

COLUMNS = infer_columns({"size": [1.0, 3.0, None, np.inf], "colour": ["red", "red", "blue", None]})


def test_references_describe_the_usable_values():
    size, colour = (f.reference for f in with_references(COLUMNS.features(), COLUMNS))
    assert (size.missing_rate, size.sd, size.quantiles[0], size.quantiles[-1]) == (0.25, 1, 1, 3)
    assert (colour.missing_rate, colour.counts) == (0.25, (("red", 2), ("blue", 1)))


def test_the_data_hash_ignores_row_order_and_nothing_else():
    whole = data_hash(row_hashes(COLUMNS))
    assert data_hash(row_hashes(COLUMNS.take(np.array([2, 0, 3, 1])))) == whole
    assert data_hash(row_hashes(COLUMNS.take(np.array([0, 0, 2, 3])))) != whole


def test_the_wilson_interval_matches_a_textbook_case():
    assert (round(share(81, 263).low, 4), round(share(81, 263).high, 4)) == (0.2553, 0.3662)
    assert share(0, 5).low == 0
    assert share(5, 5).high == 1


def test_a_wild_value_does_not_widen_the_spread():
    values = np.random.default_rng(0).normal(size=200)
    columns = infer_columns({"clean": [*values, np.nan], "dirty": [*values, -999]})
    clean, dirty = (f.reference for f in with_references(columns.features(), columns))
    assert dirty.sd == clean.sd and dirty.quantiles[0] == -999


@pytest.mark.parametrize(("rows", "most"), [(0, 5), (3, 5), (101, 100), (4000, 2000), (9000, 1000)])
def test_evenly_spaced_rows_favour_no_machine_of_those_that_take_turns(rows, most):
    positions = evenly_spaced(rows, most)
    assert len(set(positions) & set(range(rows))) == len(positions) == min(rows, most)
    for machines in (2, 3):
        counts = np.bincount(positions % machines, minlength=machines)
        assert np.ptp(counts) <= 1 + 0.02 * len(positions)
