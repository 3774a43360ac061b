import csv
import io
import json
import math
import subprocess
import sys

import pandas
import pytest

from rulebox import to_python
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Box, Categories, Interval
from rulebox.rules.features import Feature
from tests import oracle
from tests.export.samples import AWKWARD_NAMES, many_boxes, named, scattered, wide_box, wide_sphere
from tests.generated import any_rules, as_columns, hard_rows, rule_set

RUNNER = """
import json, sys
assert not any("site-packages" in path for path in sys.path)
for source, rows in json.load(sys.stdin):
    module = {}
    exec(source, module)
    print(json.dumps([[module[f](row) for f in ("accepts", "predict", "reason")] for row in rows]))
"""


def assert_agrees_in_a_bare_interpreter(cases):
    job = json.dumps([(to_python(rules), rows) for rules, rows in cases])
    command = [sys.executable, "-I", "-S", "-W", "error", "-c", RUNNER]
    ran = subprocess.run(command, input=job, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for (rules, rows), line in zip(cases, ran.stdout.splitlines(), strict=True):
        reasons = evaluator(rules).decide(as_columns(rows)).reason
        expected = [
            [oracle.accepts(rules, row), oracle.predict(rules, row), reason]
            for row, reason in zip(rows, reasons, strict=True)
        ]
        # As text, so that 1, 1.0 and True all differ.
        assert line == json.dumps(expected)


def loaded(rules):
    module = {}
    exec(to_python(rules), module)
    return module


@pytest.mark.parametrize("first", range(-24, 72, 12))
def test_the_module_agrees_with_the_oracle_without_site_packages(first):
    sets = {seed: any_rules(seed) for seed in range(first, first + 12)}
    assert_agrees_in_a_bare_interpreter([(r, hard_rows(r, seed)) for seed, r in sets.items()])


def test_awkward_names_stay_text():
    rules = named([*AWKWARD_NAMES, '"""', "{{ x }}", "nul\0", "${x}", "😀", "\u2028", "a", "A"])
    assert_agrees_in_a_bare_interpreter([(rules, hard_rows(rules)[::9])])


@pytest.mark.slow
def test_large_rule_sets_compile_and_run():
    large = [wide_box(1500), many_boxes(1100), wide_sphere(4096)]
    assert_agrees_in_a_bare_interpreter([(rules, scattered(rules, 6)) for rules in large])


@pytest.fixture
def parts():
    conditions = (
        Interval("width", 1.1, 1.9),
        Categories("code", ("007", "NA")),
        Categories("lot", (3,)),
        Categories("sealed", (True,)),
    )
    kinds = {"code": "text", "lot": "integer", "sealed": "boolean"}
    features = ["width", *(Feature(name, "category", kind) for name, kind in kinds.items())]
    return loaded(rule_set([("ok", Box(conditions))], features))


CSV = """width,code,lot,sealed
1.1,007,3,true
1.9,NA,3,True
NA,007,3,true
1.5,7,3,true
1.5,,3,true
"""
REASONS = ["", "", "width is missing", "code is not an accepted category", "code is missing"]


def test_rows_of_a_csv_reader_need_no_conversion(parts):
    assert [parts["reason"](row) for row in csv.DictReader(io.StringIO(CSV))] == REASONS


def test_rows_of_a_data_frame_work_with_its_missing_values(parts):
    missing = {"width": "NA", "code": ""}
    frame = pandas.read_csv(
        io.StringIO(CSV), dtype={"code": str}, keep_default_na=False, na_values=missing
    )
    for rows in (frame, frame.convert_dtypes()):
        assert rows.apply(parts["reason"], axis=1).tolist() == REASONS


def test_a_misspelt_column_or_a_wrong_type_is_an_error(parts):
    row = {"width": 1.5, "code": "007", "lot": 3, "sealed": True}
    assert parts["accepts"](row) and not parts["accepts"](row | {"width": math.nan})
    with pytest.raises(KeyError, match="width"):
        parts["accepts"]({name.replace("width", "widht"): value for name, value in row.items()})
    with pytest.raises(ValueError, match="'width' must hold numbers, not '1,5'"):
        parts["accepts"](row | {"width": "1,5"})
    with pytest.raises(ValueError, match="'code' must hold text, not 7"):
        parts["accepts"](row | {"code": 7})
