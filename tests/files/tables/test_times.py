import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rulebox.rules import InputError
from tests.files.tables.samples import rows_for, rules_over, saved, training, workbook

TIMES = pd.to_datetime(["2024-03-14 15:30", None, "2024-01-02 03:04"]).as_unit("us")
SECONDS = (TIMES - pd.Timestamp(0)).total_seconds()


def table(cells):
    return pd.DataFrame({"at": cells, "x": [1.5, 2.5, 0.5]})


def times(tmp_path, content, **reading):
    return training(saved(tmp_path, content), reading, time=["at"])[0].times


SPELLINGS = (
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M", "%Y.%m.%d %H:%M"),
    *("%d/%m/%Y %H:%M", "%d.%m.%y %H:%M:%S", "%d/%m/%Y %H.%M.%S", "%m/%d/%Y %I:%M %p"),
    *("%d-%b-%Y %H:%M", "%B %d, %Y %H:%M"),
)
STORED = {
    **{form: table(TIMES.strftime(form)).to_csv(index=False) for form in SPELLINGS},
    "offset": table(TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")).to_csv(index=False),
    "zone": table(TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")).to_parquet(),
    "nanoseconds": table(TIMES.as_unit("ns")).to_parquet(),
    "unix seconds": table(SECONDS).to_csv(index=False),
    "unix milliseconds": table(SECONDS * 1000).to_json(orient="records", lines=True),
    "sheet": workbook(s=[["at", "x"], [TIMES[0], 1.5], [None, 2.5], [TIMES[2], 0.5]]),
}


@pytest.mark.parametrize("form", STORED)
def test_times_are_read_as_people_store_them(tmp_path, form):
    np.testing.assert_array_equal(times(tmp_path, STORED[form]), TIMES.to_numpy(), strict=True)


@pytest.mark.parametrize(
    "cells", [[30, None, 10], pd.to_timedelta([30, None, 10], "s").as_unit("s")]
)
def test_other_numbers_and_durations_give_an_order(tmp_path, cells):
    np.testing.assert_array_equal(times(tmp_path, table(cells).to_parquet()), [30, np.nan, 10])


def test_the_time_column_is_no_feature_and_follows_a_sample(tmp_path):
    path = saved(tmp_path, "at,x\n" + "".join(f"{at % 7},{at % 7}.5\n" for at in range(50)))
    rows, _ = training(path, time=["at"], sample=9)
    assert (rows.columns.names, rows.left_out) == (("x",), {})
    assert (rows.times + 0.5).tolist() == rows.columns["x"].tolist()
    rows, _ = rows_for(path, rules_over({"x": (0, 1)}), time=["at"], sample=9)
    assert (rows.times + 0.5).tolist() == rows.columns["x"].tolist()


@pytest.mark.parametrize(
    ("cell", "fault", "spelt"),
    [
        ("01/02/2024 10:00", "its day or its month first", "%d/%m/%Y %H:%M"),
        ("10h 1 Feb 2024", "is not a time", "%Hh %d %b %Y"),
    ],
)
def test_a_doubtful_time_is_refused_until_its_format_is_given(tmp_path, cell, fault, spelt):
    content = table([None, cell, cell]).to_csv(index=False)
    with pytest.raises(InputError, match=f"row 2, column 'at'.*{fault}.*--time-format"):
        times(tmp_path, content)
    assert times(tmp_path, content, time_format=spelt)[1] == np.datetime64("2024-02-01T10:00")
    with pytest.raises(InputError, match="--time-format"):
        times(tmp_path, content, time_format="%Q")


def test_a_word_among_times_is_not_blamed_on_their_format(tmp_path):
    content = table(["2024-02-01", "pending", "2024-02-03"]).to_csv(index=False)
    with pytest.raises(InputError, match=r"row 2.*delete the row, or pass --missing 'pending'"):
        times(tmp_path, content)
    assert np.isnat(times(tmp_path, content, missing=["pending"])).tolist() == [False, True, False]


def test_the_machines_own_zone_changes_no_time(tmp_path):
    path = saved(tmp_path, "t,a\n2024-03-14T15:30:00+09:00,1\n2024-03-10 02:30,2\n")
    script = (
        "import pathlib, sys; from rulebox.files.tables.table import open_table\n"
        "from rulebox.files.tables.training import read_training\n"
        "with open_table(pathlib.Path(sys.argv[1])) as table:\n"
        "    print(*read_training(table, time=['t'], use=['a']).times.astype('M8[m]'))"
    )
    environment = os.environ | {"TZ": "America/New_York"}
    shown = subprocess.check_output([sys.executable, "-c", script, path], env=environment)
    assert shown.split() == [b"2024-03-14T06:30", b"2024-03-10T02:30"]
