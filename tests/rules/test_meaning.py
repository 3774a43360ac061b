import numpy as np
import pytest

from rulebox.engine.evaluator import evaluator
from rulebox.rules.rulefile import decode_rules, encode_rules
from tests import oracle
from tests.generated import SCORED, any_rules, as_columns, hard_rows, oracle_answers, random_rules


@pytest.mark.parametrize("seed", [*range(-40, 120), *range(SCORED, SCORED + 40)])
def test_numpy_agrees_with_the_oracle_on_hard_rows(seed):
    rules = any_rules(seed)
    rows = hard_rows(rules, seed)
    X = as_columns(rows)
    decided = evaluator(rules).decide(X)

    accepted, labels, deciding = map(list, zip(*oracle_answers(rules, rows), strict=True))
    assert rules.accepts(X).tolist() == decided.accepted.tolist() == accepted
    assert rules.predict(X).tolist() == decided.label.tolist() == labels
    assert rules.margin(X).tolist() == [oracle.margin(rules, row) for row in rows]
    assert decided.rule.tolist() == deciding
    assert decided.feature.tolist() == [oracle.blamed_feature(rules, row) for row in rows]
    if rules.scoring:
        scores = np.array([oracle.score(rules, row) for row in rows], dtype=float)
        np.testing.assert_array_equal(decided.score, scores)
    assert np.isfinite(decided.margin).all()
    assert (decided.margin >= 0).tolist() == (decided.reason == "").tolist() == accepted


@pytest.mark.parametrize("seed", range(12))
def test_a_row_gets_the_same_answer_alone_as_in_a_batch(seed):
    rules = random_rules(seed)
    rows = hard_rows(rules, seed)[::7]
    alone = [as_columns([row]) for row in rows]
    assert rules.predict(as_columns(rows)).tolist() == [rules.predict(X)[0] for X in alone]
    assert rules.margin(as_columns(rows)).tolist() == [rules.margin(X)[0] for X in alone]


@pytest.mark.parametrize("seed", [*range(-10, 30), *range(SCORED, SCORED + 10)])
def test_a_rule_file_reads_back_exactly(seed):
    rules = any_rules(seed)
    text = encode_rules(rules)
    assert decode_rules(text) == rules
    assert encode_rules(decode_rules(text)) == text
