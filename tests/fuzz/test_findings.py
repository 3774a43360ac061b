"""What fuzzing has found. Those of skops files are with that reader's tests."""

import copy
import re

import numpy as np
import pytest
from msgspec.structs import replace

from rulebox import load_rules, to_python, to_rules
from rulebox.rules import InputError, Tree
from tests.convert.sources import fitted
from tests.fuzz import readers


def test_a_sum_of_twenty_thousand_trees_runs():
    rules = to_rules(fitted("boosting")[0])
    (short,) = rules.scoring.sums
    long = replace(short, base=0.0, terms=(Tree((-1,), (0.5,), (1.0,)),) * 20_000)
    body = replace(rules.body, scoring=replace(rules.scoring, sums=(long,)))
    rules, module = replace(rules, body=body), {}
    assert rules.score(np.ones((1, 5))).tolist() == [10_000]
    exec(to_python(rules), module)
    assert module["predict"](dict.fromkeys(rules.names, 1.0)) == 1


def test_a_booster_that_claims_too_many_classes_is_refused(tmp_path):
    content = re.sub(
        rb'"num_class":"\d+"', b'"num_class":"19999"', readers.saved("xgboost", "json")
    )
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ValueError, match="limit of 1,000 classes"):
        load_rules(tmp_path / "model.json")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "attribute", "value"),
    [("boosting", "learning_rate", 1e308), ("forest, selected", "k", np.array([]))],
)
def test_a_wrong_attribute_is_refused_without_a_word_from_numpy(name, attribute, value):
    model = copy.deepcopy(fitted(name)[0])
    setattr(model[0] if hasattr(model, "steps") else model, attribute, value)
    with pytest.raises(InputError):
        to_rules(model)
