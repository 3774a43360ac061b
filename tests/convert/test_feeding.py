"""What a file does not say of how its model is fed: steps kept apart, zeros, types and names."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import IsolationForest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

import rulebox
from rulebox.convert.known_range import check_rows
from rulebox.report.describe.model import model_text
from tests.convert.releases.recipes import NUMBERS, TRAINING, TWO
from tests.convert.sources import bins, boosting, fitted, forest, hist, lgbm, log1p, xgb

X = TRAINING[NUMBERS]


def save(thing, path):
    path.write_bytes(pickle.dumps(thing))
    return path


def test_steps_saved_apart_come_before_the_model_live_or_from_files(tmp_path):
    gaps = TRAINING[[*NUMBERS, "wear"]]
    whole = make_pipeline(SimpleImputer(), StandardScaler(), forest()).fit(gaps, TWO)
    files = [save(step, tmp_path / name) for name, step in whole.steps]
    expected = rulebox.to_rules(whole)
    assert rulebox.to_rules(whole[-1], before=[whole[0], whole[1]]) == expected
    assert rulebox.to_rules(whole[-1], before=files[:2]) == expected
    assert rulebox.load_rules(files[-1], before=[whole[:-1]]) == expected
    with pytest.raises(ValueError, match="are rules already"):
        rulebox.to_rules(expected, before=files[:1])
    with pytest.raises(ValueError, match="fitted on 4 columns, but the steps before it give 3"):
        rulebox.to_rules(whole[-1], before=[StandardScaler().fit(X)])
    with pytest.raises(ValueError, match="pkl as a step before"):
        rulebox.load_rules(files[-1], before=[tmp_path / "absent.pkl"])


@pytest.mark.parametrize("scaled", [["load", "heat"], ["stops", "size", "heat", "load"]])
def test_a_step_fitted_on_other_columns_or_in_another_order_goes_by_name(scaled):
    scaler, frame = StandardScaler().fit(TRAINING[scaled]), TRAINING.copy()
    frame[scaled] = scaler.transform(frame[scaled])
    model = forest().fit(frame[NUMBERS], TWO)
    rules = rulebox.to_rules(model, before=[scaler])
    assert rules.predict(X).tolist() == model.predict(frame[NUMBERS]).tolist()


def stops(rules, rows):
    try:
        check_rows(rules, rows, as_is=False)
    except ValueError as error:
        return "--before" in str(error)
    return False


MODELS = {
    "forest": forest,
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "logistic": lambda: LogisticRegression(solver="newton-cholesky"),
    "regressor": Ridge,
    "detector": lambda: IsolationForest(n_estimators=20, random_state=0),
}


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("name", MODELS)
def test_unscaled_rows_are_stopped_but_not_ordinary_drifted_or_broken_ones(name, load):
    raw, y = load(return_X_y=True)
    scaled = StandardScaler().fit_transform(raw)
    assert stops(rulebox.to_rules(MODELS[name]().fit(scaled, y)), raw)
    for rows in (raw, scaled):
        rules = rulebox.to_rules(MODELS[name]().fit(rows, y))
        assert not stops(rules, rows)
        assert not stops(rules, rows[y == 0][:8])
        assert not stops(rules, rows + 3 * rows.std(axis=0))
        for column in range(0, rows.shape[1], 3):
            assert not stops(rules, np.where(np.arange(rows.shape[1]) == column, -999, rows))


def test_a_command_stops_on_unscaled_rows_and_both_remedies_work(cli, tmp_path):
    raw, y = load_wine(return_X_y=True, as_frame=True)
    scaler = StandardScaler().set_output(transform="pandas").fit(raw)
    model = forest().fit(scaler.transform(raw), y)
    files = save(model, tmp_path / "model.pkl"), tmp_path / "rows.csv"
    raw.to_csv(files[1], index=False)
    output, step = tmp_path / "out.csv", save(scaler, tmp_path / "scaler.pkl")
    stopped = cli("predict", *files, "-o", output)
    assert (stopped.code, "--before" in stopped.err, output.exists()) == (2, True, False)
    for options, given in (("--before", step), scaler.transform(raw)), (("--as-is",), raw):
        assert cli("predict", *files, "-o", output, *options).code == 0
        assert pd.read_csv(output)["rulebox_label"].tolist() == model.predict(given).tolist()
    assert cli("export", files[0], "--before", step, "--to", "json", "-o", step).code == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda rules, rows, **options: rulebox.to_rules(rules, reference=rows, **options),
        lambda rules, rows, **options: rulebox.diff_rules(rules, rules, rows, **options),
        partial(rulebox.to_html, lime=False, dialect="sqlite"),
        partial(rulebox.verify_exports, engines=["sqlite"]),
        partial(rulebox.compare_lime, max_rows=1, n_seeds=1, n_samples=10),
        rulebox.explain_rows,
        rulebox.feature_importance,
        rulebox.recount,
    ],
)
def test_a_function_that_judges_rows_stops_on_unscaled_ones(call):
    stump = DecisionTreeClassifier(max_depth=1).fit(StandardScaler().fit_transform(X), TWO)
    rules, rows = rulebox.to_rules(stump), X[:10].to_numpy() + 1000
    with pytest.raises(ValueError, match=r"before= in Python.*as_is=True"):
        call(rules, rows)
    assert call(rules, rows, as_is=True) is not None


def test_a_bare_booster_opens_behind_the_scaler_that_was_saved_with_it(tmp_path):
    whole = make_pipeline(StandardScaler(), lgbm()).fit(X, TWO)
    file = save({"scaler": whole[0], "model": whole[1].booster_}, tmp_path / "bundle.pkl")
    rules = rulebox.load_rules(file, key="scaler,model")
    assert rules.score(X).tolist() == rulebox.to_rules(whole).score(X).tolist()


@pytest.mark.parametrize("is_category", [True, False])
def test_rows_show_which_of_two_columns_lightgbm_took_as_a_pandas_category(is_category, cli):
    """Either way, the file lists 10, 20, 30, and splits only the first column by category."""
    first, second = np.random.default_rng(0).integers(3, size=(2, 200))
    frame, y = pd.DataFrame({"line no": first, "size": second}), (first == 1) ^ (second == 2)
    name = "line no" if is_category else "size"
    frame[name] = pd.Categorical(frame[name] * 10 + 10)
    model = lgbm().fit(frame, y, categorical_feature=["line no"])
    named = rulebox.to_rules(model, pandas_categories=[name])
    assert named.predict(frame).tolist() == model.predict(frame).tolist()
    with pytest.raises(ValueError, match="has 1 pandas category column among"):
        rulebox.to_rules(model, pandas_categories=list(frame))
    frame.to_csv("rows.csv", index=False)
    command = "predict", save(model, Path("model.pkl")), "rows.csv", "-o", "out.csv"
    if not is_category:
        stopped = cli(*command)
        assert (stopped.code, "--pandas-categories" in stopped.err) == (2, True)
        command += ("--pandas-categories", name)
    assert cli(*command).code == 0
    assert pd.read_csv("out.csv")["rulebox_label"].tolist() == model.predict(frame).tolist()


def test_verify_names_zeros_that_were_missing_and_the_option_mends_them(cli, tmp_path):
    model = xgb().fit(csr_matrix(X), TWO)
    X.assign(source=model.predict(csr_matrix(X))).to_csv(tmp_path / "rows.csv", index=False)
    files = save(model, tmp_path / "model.pkl"), tmp_path / "rows.csv"
    options = "--features", ",".join(NUMBERS), "--predictions", "source", "--engine", "sqlite"
    failed = cli("verify", *files, *options)
    assert (failed.code, "--zeros-missing" in failed.out) == (1, True)
    assert cli("verify", *files, *options, "--zeros-missing").code == 0
    with pytest.raises(ValueError, match="is for XGBoost"):
        rulebox.to_rules(fitted("forest")[0], zeros_missing=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler])
@pytest.mark.parametrize("make", [xgb, lgbm, hist])
def test_a_scaler_is_followed_in_the_type_that_it_was_fitted_on(make, scaler, dtype):
    model = make_pipeline(scaler(), make()).fit(X.astype(dtype), TWO)
    rules = rulebox.to_rules(model)
    assert ("float32_columns" in rules.provenance.parameters) == (dtype is np.float32)
    # Those halfway between two measurements lie on the other boosters' splits.
    rows = pd.concat([X, (X + 0.05).round(2)]).astype(dtype)
    chances = rules.scoring.link.of(rules.score(rows))
    np.testing.assert_allclose(chances, model.predict_proba(rows)[:, 1], 0, 1e-6)


UNRECORDED = {
    "scaler, forest": lambda: [StandardScaler(), forest()],
    "scaler, boosting": lambda: [StandardScaler(), boosting(max_depth=5)],
    "log, xgboost": lambda: [log1p(), xgb()],
    "log, scaler, forest": lambda: [log1p(), StandardScaler(), forest()],
    "quantiles, xgboost": lambda: [
        QuantileTransformer(n_quantiles=50, output_distribution="normal"),
        xgb(),
    ],
    "scaler, bins": lambda: [StandardScaler(), bins(), LogisticRegression()],
    "log, bins": lambda: [log1p(), bins(), LogisticRegression()],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", UNRECORDED)
def test_the_cuts_show_the_type_of_a_step_that_does_not_record_it(name, dtype):
    rng = np.random.default_rng(0)
    rows = (rng.integers(1, [60, 90, 400], (2000, 3)) / [1, 10, 100]).astype(dtype)
    model = make_pipeline(*UNRECORDED[name]()).fit(rows[:200], rng.integers(2, size=200))
    rules = rulebox.to_rules(model)
    assert ("float32_columns" in rules.provenance.parameters) == (dtype is np.float32)
    chances = rules.scoring.link.of(rules.score(rows))
    np.testing.assert_allclose(chances, model.predict_proba(rows)[:, 1], 0, 1e-6)


@pytest.mark.filterwarnings("ignore:.* encountered in log1p")
@pytest.mark.parametrize(
    ("steps", "refused"),
    [
        ([log1p(), SimpleImputer()], [-1]),
        ([SimpleImputer(missing_values=-9), PowerTransformer("box-cox")], [-2, -1, -0.5, 0]),
    ],
)
def test_a_value_between_two_that_a_curve_takes_has_no_score_if_the_source_raises(steps, refused):
    model = make_pipeline(*steps, boosting()).fit(np.arange(1.0, 9)[:, None], [0, 1] * 4)
    rules = rulebox.to_rules(model, features=["age"], adverse=1)
    for value in (-9, -2, -1, -0.5, 0, 1e-60, 3):
        if value in refused:
            with pytest.raises(ValueError, match=r"infinity|strictly positive"):
                model.predict([[value]])
            (row,) = rulebox.explain_rows(rules, [[value]], changes=False)
            assert row.score is None and row.reasons[0].startswith("'age' has a value for which")
        else:
            assert rules.score([[value]]) == model.decision_function([[value]])
    assert rulebox.verify_exports(model, engines=["sqlite"]).passed


@pytest.mark.parametrize("raises", [True, False])
def test_a_gap_that_an_indicator_did_not_expect_has_no_score_if_it_raises(raises):
    rows = np.array([[1, 1], [np.nan, 2], [3, 3], [4, 4]])
    steps = make_union(SimpleImputer(), MissingIndicator(error_on_new=raises))
    rules = rulebox.to_rules(make_pipeline(steps, Ridge()).fit(rows, [1, 5, 2, 3]))
    assert np.isnan(rules.predict([[np.nan, 1], [1, np.nan]])).tolist() == [False, raises]


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_verify_gives_the_source_model_float32_if_it_was_fitted_on_that(form):
    rows = form(X.astype(np.float32))
    model = make_pipeline(StandardScaler(), hist()).fit(rows, TWO)
    found = rulebox.verify_exports(model, rows[:20], engines=["sqlite"])
    assert found.passed and found.source_compared, str(found)


def test_lightgbm_takes_its_own_table_and_the_sql_names_the_real_columns(cli, tmp_path):
    frame = X.set_axis(["oil heat", "motor_load", "stops per_day"], axis=1)
    model = lgbm().set_params(n_estimators=2).fit(frame, TWO)
    assert rulebox.to_rules(model).predict(frame).tolist() == model.predict(frame).tolist()
    files = save(model, tmp_path / "model.pkl"), tmp_path / "rows.csv"
    frame.to_csv(files[1], index=False)
    assert cli("predict", *files, "-o", tmp_path / "out.csv").code == 0
    labels = pd.read_csv(tmp_path / "out.csv")["rulebox_label"]
    assert labels.tolist() == model.predict(frame).tolist()
    cli("report", *files, "--no-lime", "--dialect", "sqlite", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "stops per_day" in page and "stops_per_day" not in page


@pytest.mark.parametrize("scaled", [False, True])
def test_a_planes_summary_claims_a_ranking_and_units_only_where_it_knows_them(scaled):
    rows, y = load_wine(return_X_y=True)
    steps = [StandardScaler()] if scaled else []
    model = make_pipeline(*steps, LogisticRegression(solver="newton-cholesky")).fit(rows, y == 0)
    text = " ".join(model_text(rulebox.to_rules(model)).split())
    assert ("10 most telling of 13" in text) == ("before they are scaled" in text) == scaled
    assert ("first 10 of 13" in text) != scaled
    assert "raw units" not in text
