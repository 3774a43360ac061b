import pytest

from tests.export.engines import assert_all_forms_agree, case
from tests.generated import hard_rows, random_rules

SEEDS = {"sqlite": 48, "duckdb": 48, "postgres": 30, "mysql": 30, "spark": 6}


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, seed) for dialect, count in SEEDS.items() for seed in range(count)],
    indirect=["db"],
)
def test_every_form_of_sql_agrees_with_the_oracle_on_hard_rows(db, seed):
    rules = random_rules(seed)
    assert_all_forms_agree(db, rules, hard_rows(rules, seed))
