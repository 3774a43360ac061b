"""What a file does not say of how its model is fed: steps kept apart, zeros, types and names."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import rulebox
from rulebox.convert.known_range import refuse_rows_outside
from rulebox.engine.columns import columns_for
from rulebox.report.describe.model import model_text
from tests.convert.releases.recipes import NUMBERS, TRAINING, TWO
from tests.convert.sources import fitted, forest, hist, lgbm, xgb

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
        refuse_rows_outside(rules, columns_for(rules, rows))
    except ValueError as error:
        return "--before" in str(error)
    return False


MODELS = {
    "forest": forest,
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "logistic": lambda: LogisticRegression(solver="newton-cholesky"),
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
