import runpy
from pathlib import Path

import pandas

from rulebox.engine.evaluator import evaluator
from tests.export.engines import on

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_nightly_job_lists_yesterdays_rejects_with_their_key_and_reason():
    rejects = runpy.run_path(str(EXAMPLES / "nightly_rejects.py"))["rejects"]
    assert [(serial, reason.split()[:3]) for serial, reason in rejects] == [
        ("P-102", ["width", "is", "above"]),
        ("P-103", ["mass", "is", "missing"]),
        ("P-104", ["mass", "is", "below"]),
    ]


@on("spark")
def test_spark_scores_the_chosen_partitions_as_the_model_does(db, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(EXAMPLES / "spark_parquet.py"))
    scored = pandas.read_parquet("scored")
    decided = evaluator(example["rules"]).decide(scored)
    assert scored.day.value_counts().to_dict() == {2: 10_000, 3: 10_000}
    assert scored.rulebox_label.tolist() == decided.label.tolist()
    assert scored.rulebox_reason.tolist() == decided.reason.tolist()
    example["scored"].explain()
    plan = capsys.readouterr().out
    assert "PartitionFilters: [isnotnull(day" in plan and "EvalPython" not in plan
