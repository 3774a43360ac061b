import numpy as np
import pandas as pd
import pytest

from rulebox.rules.errors import InputError
from tests.files.tables.samples import FRAME, plain, saved, text, training

ROWS = range(40)


def read(tmp_path, columns, reading=None, **options):
    frame = pd.DataFrame(columns)
    frame["x"] = np.arange(len(frame)) % 7 / 2
    return training(saved(tmp_path, frame.to_csv(index=False)), reading, **options)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("part", [f"P-{at:03}" for at in ROWS], "identifier"),
        ("customerId", [at * 37 % 101 for at in ROWS], "identifier"),
        ("ticket", [f"PC {at}" if at % 2 else str(at) for at in range(60)], "identifier"),
        ("n", [at + 1 for at in ROWS], "counts the rows"),
        ("day", [f"2024-03-0{at % 3 + 1}" for at in ROWS], "dates or times"),
        ("day", [f"{at % 3 + 1}.3.2024 10:00" for at in ROWS], "dates or times"),
        ("day", [f"March {at % 3 + 1}, 2024" for at in ROWS], "dates or times"),
        ("n", [50 - at for at in ROWS], "counts the rows"),
        *(
            ("issued", [period.format(at % 3 + 1) for at in ROWS], "dates or times")
            for period in (
                *("Jan-201{}", "Sep-1{}", "March 202{}", "2024-0{}", "2024/0{}", "2024M0{}"),
                *("0{}/2024", "{}/2024", "2024Q{}", "Q{} 2024", "2024-W0{}", "202{}-Dec"),
            )
        ),
        ("t", [1_700_000_000 - 60 * at for at in ROWS], "dates or times"),
        ("t", [1.7e12 + 0.5 * at for at in ROWS], "dates or times"),
        ("created_at", [1_700_000_000 + at * 37 % 101 for at in ROWS], "dates or times"),
        ("date", [20240301 + at % 3 for at in ROWS], "dates or times"),
        ("wait", [f"0 days 00:0{at % 3}:00" for at in ROWS], "dates or times"),
        ("remark", [f"seen by inspector number {at}" for at in ROWS], "free text"),
        ("town", [f"town{at % 150}" for at in range(600)], "150 different values"),
        ("spare", [None for _ in ROWS], "empty"),
        ("Unnamed: 0", [at % 3 for at in ROWS], "no name"),
        ("rulebox_margin", [at / 3 for at in ROWS], "written by rulebox"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_with_the_reason(tmp_path, name, cells, reason):
    rows, _ = read(tmp_path, {name: cells})
    assert rows.left_out == {name: reason}
    assert rows.summary == ("Numbers (1): x", f"Left out ({reason}): {name}")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("humid", [at * 37 % 101 for at in ROWS]),
        ("revenue", [10**9 + at * 37 % 101 for at in ROWS]),
        ("machine_id", [at % 3 for at in ROWS]),
        ("code", ["007", "7", "12"] * 10),
        ("region", ["NA", "EU", "None"] * 10),
        ("term", ["36 months", "60 months"] * 10),
        ("band", ["1_2", "2_3", "0_to_200"] * 10),
        ("site", ["Market 12", "Decoder-10", "Junction 20"] * 10),
        ("passed", [True, False, None] * 10),
    ],
)
def test_an_ordinary_column_is_kept_as_it_is(tmp_path, name, cells):
    assert plain(read(tmp_path, {name: cells})[0].columns)[name] == cells


@pytest.mark.parametrize(
    ("cells", "bad"),
    [
        ([*(f"{at}.5" for at in ROWS), "12..5"], "row 41, column 'a': '12..5'"),
        (["<LOD"] * 30 + [f"{at}.5" for at in range(9)], "row 1, column 'a': '<LOD'"),
        ([f"{at}.5 kg" for at in ROWS], "row 1, column 'a': '0.5 kg'"),
        ([f"${at},000" for at in ROWS], "row 1, column 'a': '.0,000'"),
        ([f"{at % 5}%" for at in ROWS], "row 1, column 'a': '0%'"),
    ],
)
def test_a_number_column_becomes_a_category_only_when_asked(tmp_path, cells, bad):
    with pytest.raises(InputError, match=f"{bad}.*--category"):
        read(tmp_path, {"a": cells})
    assert plain(read(tmp_path, {"a": cells}, categories=["a"])[0].columns)["a"] == cells


def test_zero_padded_numbers_are_noted_and_can_be_read_as_numbers(tmp_path):
    assert "--number 'hour'" in read(tmp_path, {"hour": ["07", "12"] * 3})[1]
    rows, _ = read(tmp_path, {"hour": ["07", "12"]}, numbers=["hour"])
    assert plain(rows.columns)["hour"] == [7, 12]


def test_typed_columns_keep_their_kinds(tmp_path):
    frame = pd.DataFrame(
        {"grade": [1, 2], "ok": [True, None], "at": pd.to_datetime([0, 1]), "tags": [[1], [2]]}
    )
    rows, _ = training(saved(tmp_path, frame.to_parquet()), categories=["grade"])
    assert [feature.category_type for feature in rows.columns.features()] == ["integer", "boolean"]
    assert rows.left_out == {"at": "dates or times", "tags": "neither numbers nor text"}


@pytest.mark.parametrize("time", [None, ["at"]])
def test_the_parts_of_a_date_are_left_out_so_that_later_rows_can_pass(tmp_path, time):
    local = pd.date_range("2024-02-20", periods=200, freq="5h", tz="America/New_York")
    columns = {
        "at": local.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"),
        "order_year": local.year,
        "Monat": local.month,
        "d": local.day,
        "hour": local.hour,
        "quantity": 1,
        "bills_per_year": 12,
        "machine": [2, 3] * 100,
    }
    rows, notes = read(tmp_path, columns, time=time)
    assert rows.columns.names == ("hour", "quantity", "bills_per_year", "machine", "x")
    assert "Left out (part of a date): order_year, Monat, d" in rows.summary and not notes
    assert "Monat" in read(tmp_path, columns, time=time, numbers=["Monat"])[0].columns.names


def test_the_months_of_a_whole_year_stay(tmp_path):
    days = pd.date_range("2023-01-01", periods=70, freq="10D")
    rows, _ = read(tmp_path, {"at": days, "year": days.year, "month": days.month})
    assert rows.columns.names == ("month", "x")


def test_the_summary_says_what_became_of_every_column(tmp_path):
    rows, _ = training(saved(tmp_path, text()), label="label", ignore=["CODE"])
    assert rows.summary == (
        "Numbers (2): width, mass",
        "Categories (1): site (4 values)",
        "Left out (--ignore): code",
    )


def test_use_keeps_a_column_that_would_be_left_out(tmp_path):
    rows, _ = read(tmp_path, {"n": list(ROWS)}, use=["n"])
    assert (rows.columns.names, rows.left_out) == (("n",), {"x": "not in --use"})


def test_tidied_and_doubtful_categories_are_noted(tmp_path):
    rows, notes = read(tmp_path, {"a": ["red ", "red", "Red", "NA", "é", "e\u0301"]})
    assert plain(rows.columns)["a"] == ["red", "red", "Red", "NA", "é", "é"]
    assert rows.tidyings["a"].facts() == [
        "spaces round a cell do not count",
        r"'e\u0301' means '\xe9'",
    ]
    assert "'Red' in column 'a' is not the same category as 'red'" in notes
    assert "--missing a=NA" in notes


@pytest.mark.parametrize(
    ("cells", "target", "labels", "typed"),
    [
        (["1", "2.0", "", "NA"], "2", [1, 2], 2),
        (["007", "7"], "007", ["007", "7"], "007"),
        (["TRUE", "false"], "true", [True, False], True),
        ([" a", "NA", ""], "a", ["a", "NA"], "a"),
    ],
)
def test_labels_and_the_target_share_a_type(tmp_path, cells, target, labels, typed):
    rows, notes = read(tmp_path, {"y": cells}, label="y", target=target)
    assert repr((rows.labels.tolist(), rows.target)) == repr((labels, typed))
    assert len(rows.columns) == len(labels)
    assert ("without a label" in notes) == (len(labels) < len(cells))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "lable"}, "the closest is 'label'"),
        ({"label": "width"}, "measurements, not classes"),
        ({"label": "label", "target": "Good"}, "holds 'good', 'bad'"),
        ({"label": "label", "use": ["label"]}, "--label and --use both name"),
        ({"use": ["width,mass"]}, "Repeat --use"),
        ({"ignore": list(FRAME)}, "no column to learn from"),
    ],
)
def test_options_that_do_not_fit_the_table_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        training(saved(tmp_path, text()), **options)


def test_each_column_of_a_wide_table_keeps_its_own_values(tmp_path):
    columns = {f"p{at}": [at, at + 0.5] for at in range(300)}
    assert plain(read(tmp_path, columns, ignore=["x"])[0].columns) == columns


def test_a_sample_is_seeded_and_keeps_rows_whole_and_in_order(tmp_path):
    path = saved(tmp_path, "name,a\n" + "".join(f"r{at},{at / 2}\n" for at in range(150_000)))
    first, again, other = (training(path, id="name", sample=50, seed=s)[0] for s in (1, 1, 2))
    assert first.positions.tolist() == sorted(set(again.positions)) != other.positions.tolist()
    assert first.columns["a"].tolist() == (first.positions / 2).tolist()
    assert first.ids.tolist() == [f"r{at}" for at in first.positions]
    assert len(first.columns) == 50


@pytest.mark.parametrize("footer", [["Average", "Std. dev.", "Min", "Max"], ["MIN:", "MAX:"]])
def test_a_footer_of_several_rows_is_refused(tmp_path, footer):
    with pytest.raises(InputError, match=r"from row 41: .* sum up the others"):
        read(tmp_path, {"part": [f"P-{at}" for at in ROWS] + footer})


@pytest.mark.parametrize("cells", [["Ann", "Bo"] * 9 + ["Max"], ["min", "mean", "max"] * 9])
def test_names_and_categories_that_look_like_a_footer_are_data(tmp_path, cells):
    rows, _ = read(tmp_path, {"who": cells})
    assert rows.columns["who"].tolist() == cells


def test_a_batch_number_is_kept_with_a_note(tmp_path):
    columns = {"lot": [20260901 + at // 8 for at in ROWS], "holes": [at % 5 for at in ROWS]}
    rows, notes = read(tmp_path, columns)
    assert "lot" in rows.columns.names and "--ignore 'lot'" in str(notes)
    assert "holes" not in str(notes) and not read(tmp_path, columns, numbers=["lot"])[1]


@pytest.mark.parametrize("title", ["Export,Plant A,Q1", "Report,Line 4,2024"])
def test_a_title_as_wide_as_the_table_is_refused_with_the_option_that_skips_it(tmp_path, title):
    path = saved(tmp_path, f"{title}\nlen,mass,kind\n" + "1.5,2,red\n2.5,3,blue\n" * 5)
    with pytest.raises(InputError, match="a title, pass --header 2"):
        training(path)
    assert training(path, {"header": 2})[0].columns.names == ("len", "mass", "kind")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2", "10"], [1, 2, 10]),
        (["1.0", "2.0", "NA"], [1, 2, None]),
        (["1.5", "2", "10.0"], [1.5, 2.0, 10.0]),
        (["1.1", "1.10", "2"], ["1.1", "1.10", "2"]),
        (["007", "8", "9"], ["007", "8", "9"]),
        (["1", "2", "2b"], ["1", "2", "2b"]),
    ],
)
def test_categories_stay_numbers_unless_that_loses_a_spelling(tmp_path, cells, values):
    rows, _ = read(tmp_path, {"line": cells}, categories=["line"])
    assert list(map(repr, rows.columns["line"])) == list(map(repr, values))


def test_a_sample_says_which_classes_it_lost(tmp_path):
    columns = {"y": ["ok"] * 999 + ["rare"]}
    _, notes = read(tmp_path, columns, label="y", sample=10)
    assert "10 of the 1,000 rows" in str(notes) and "no row of 'rare'" in str(notes)
    with pytest.raises(InputError, match="raise --sample"):
        read(tmp_path, columns, label="y", target="rare", sample=10)
