import pandas as pd
import pytest

from rulebox.files.tables.rows import stream_rows
from rulebox.files.tables.table import open_table
from rulebox.rules.errors import InputError
from tests.files.tables.samples import plain, rows_for, rules_over, saved


def test_a_header_in_another_letter_case_matches_with_a_note(tmp_path):
    rows, notes = rows_for(saved(tmp_path, "x,WIDTH\n1,2\n"), rules_over({"width": (0, 1)}))
    assert plain(rows.columns) == {"width": [2]}
    assert "'WIDTH'" in notes


def test_exact_names_win_over_letter_case(tmp_path):
    rows, _ = rows_for(saved(tmp_path, "T,t\n1,2\n"), rules_over({"t": (0, 1), "T": (0, 1)}))
    assert plain(rows.columns) == {"t": [2], "T": [1]}


@pytest.mark.parametrize(
    ("header", "names", "message"),
    [
        ("WIDTH,Width", ["width"], "2 columns that could be 'width'"),
        ("a,a", ["a"], "2 columns that could be 'a'"),
        ("T,x", ["t", "T"], "the rules need 't'"),
        ("widht,x", ["width"], "the closest is 'widht'"),
        ("width,mass", ["x0", "x1"], "fitted on an array.*--features"),
        ("width,site", ["width", "site_east", "site_west"], "get_dummies output for 'site'"),
    ],
)
def test_a_column_that_cannot_be_found_is_explained(tmp_path, header, names, message):
    with pytest.raises(InputError, match=message):
        rows_for(saved(tmp_path, f"{header}\n1,2\n"), rules_over(dict.fromkeys(names, (0, 1))))


def test_columns_that_no_rule_uses_may_hold_anything(tmp_path):
    path = saved(tmp_path, 'a,b,b,c\n1.5,oops,"1,234","2,5"\n')
    assert plain(rows_for(path, rules_over({"a": (0, 1)}))[0].columns) == {"a": [1.5]}


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (["007"], ["007", "7", ""], ["007", "7", None]),
        ([" Private", "a", "a "], ["Private", " Private", "a "], ["Private", " Private", "a "]),
        (["é"], ["e\u0301"], ["e\u0301"]),
        ([3], ["3", "3.0", "NA", "2.5"], [3, 3, None, 2.5]),
        ([True], ["TRUE", "false", "1"], [True, False, True]),
    ],
)
def test_categories_take_the_type_of_the_rules_and_keep_their_spelling(
    tmp_path, known, cells, expected
):
    path = saved(tmp_path, "a,b\n" + "".join(f"{cell},x\n" for cell in cells))
    assert repr(plain(rows_for(path, rules_over({"a": known}))[0].columns)["a"]) == repr(expected)


def test_a_code_that_lost_its_zeros_is_noted(tmp_path):
    path = saved(tmp_path, pd.DataFrame({"a": [7]}).to_parquet())
    _, notes = rows_for(path, rules_over({"a": ["007"]}))
    assert "'7' in column 'a' is not the same category as '007'" in notes


@pytest.mark.parametrize(
    ("own", "cells", "expected"),
    [
        ((1, -1), ["1.0", "-1", "5", "other", ""], [1, -1, 5, "other", None]),
        ((True, -1), ["True", "false", "-1"], [True, False, -1]),
        (("=a", "unknown"), ["'=a", " =a", "1"], ["=a", "=a", "1"]),
    ],
)
def test_labels_take_the_type_of_the_rules_labels(tmp_path, own, cells, expected):
    path = saved(tmp_path, "a,y\n" + "".join(f"1,{cell}\n" for cell in cells))
    rows, _ = rows_for(path, rules_over({"a": (0, 1)}, *own), label="y", predictions="y")
    assert repr(rows.labels.tolist()) == repr(rows.predictions.tolist()) == repr(expected)


@pytest.mark.parametrize("trained", ["caf\xe9", "cafe\u0301"])
def test_a_label_is_found_however_its_accent_is_encoded(tmp_path, trained):
    path = saved(tmp_path, "x,y\n1,caf\xe9\n1,cafe\u0301\n1,fault\n")
    rows, notes = rows_for(path, rules_over({"x": (0, 2)}, label=trained), label="y")
    assert (rows.labels.tolist(), notes) == ([trained, trained, "fault"], "")


@pytest.mark.parametrize("typed", ["OK", "ok.", "\uff4f\uff4b"])
def test_a_label_that_only_resembles_a_known_one_is_kept_with_a_note(tmp_path, typed):
    path = saved(tmp_path, f"x,y\n1,{typed}\n1,ok\n")
    rows, notes = rows_for(path, rules_over({"x": (0, 2)}, label="ok"), label="y")
    assert rows.labels.tolist() == [typed, "ok"]
    assert f"{typed!r} in column 'y' is not the same category as 'ok'" in notes


def test_batches_hold_every_row_once_and_in_order(tmp_path):
    path = saved(tmp_path, pd.DataFrame({"a": range(300_000)}).to_parquet())
    with open_table(path) as table:
        batches = list(stream_rows(table, rules_over({"a": (0, 1)})))
    assert len(batches) > 1
    assert [at for rows in batches for at in rows.positions.tolist()] == list(range(300_000))
    assert all((rows.columns["a"] == rows.positions).all() for rows in batches)
