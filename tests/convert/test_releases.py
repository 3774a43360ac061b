"""Pipelines that earlier releases of scikit-learn saved, beside the answers that those gave."""

import json
from pathlib import Path

import pytest

from rulebox import load_rules


@pytest.mark.parametrize("release", ["1.0.2", "1.6.0", "1.7.2", "1.8.0"])
def test_a_pickle_answers_as_under_the_release_that_saved_it(release):
    path = Path(__file__).with_name("releases") / f"{release}.pkl"
    recorded = json.loads(path.with_suffix(".json").read_text())
    assert load_rules(path).predict({"x0": recorded["rows"]}).tolist() == recorded["labels"]
