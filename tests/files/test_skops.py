import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rulebox import BoxDetector, load_rules, to_rules
from rulebox.rules import limits
from tests.convert.sources import fitted, library, table
from tests.files.test_damage import pipelines

MODELS = ["isolation, encoded", "boosting, three", "hist, categories", "logistic, pca"]
MODELS += ["xgboost, categories", "lightgbm, categories", "pyod histograms", "forest, selected"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


def dumps(model, **options):
    return library("skops.io").dumps(model, **options)


def rewritten(content, change):
    """The archive, with ``change(name, bytes)`` for each member."""
    source, stream = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return stream.getvalue()


@pytest.mark.parametrize("name", MODELS)
def test_a_file_gives_the_rules_of_the_live_model(name, path):
    model, _ = fitted(name)
    path.write_bytes(dumps(model))
    assert load_rules(path) == to_rules(model)


def test_searches_bundles_and_our_own_estimators_open_compressed(path):
    X, y = table("complete")
    search = GridSearchCV(DecisionTreeClassifier(class_weight={0: 2}), {"max_depth": [2]}).fit(X, y)
    for model in (search, pipelines()["tree"], BoxDetector().fit(X)):
        bundle = {"model": model, 7: np.array(["2024-01-01"], "M8[D]"), "scaler": StandardScaler()}
        path.write_bytes(dumps(bundle, compression=zipfile.ZIP_DEFLATED))
        assert load_rules(path, key="model").rules == to_rules(model).rules


def test_nothing_that_the_file_names_is_imported(path, monkeypatch):
    (path.parent / "colleague.py").write_text("open(__file__ + '.ran', 'w').close()")
    monkeypatch.syspath_prepend(path.parent)
    content = dumps(pipelines()["tree"][-1])
    path.write_bytes(
        rewritten(content, lambda _, x: x.replace(b"sklearn.tree._classes", b"colleague"))
    )
    with pytest.raises(ValueError, match="from colleague"):
        load_rules(path)
    assert not Path(path.parent, "colleague.py.ran").exists()


def test_an_array_that_belies_its_header_is_refused(path):
    def longer(name, content):
        return content.replace(b"(3,), }        ", b"(30000000000,)}") if "npy" in name else content

    content = dumps(np.arange(3.0))
    assert rewritten(content, longer) != rewritten(content, lambda _, same: same)
    path.write_bytes(rewritten(content, longer))
    with pytest.raises(ValueError, match="damaged"):
        load_rules(path)


@pytest.mark.parametrize(("old", "new"), [(b"(3,), }", b"((3,), "), (b"{'descr'", b"  {\n 'x'")])
def test_a_header_that_does_not_parse_is_refused(old, new, path):
    path.write_bytes(rewritten(dumps(np.arange(3.0)), lambda _, content: content.replace(old, new)))
    with pytest.raises(ValueError, match="damaged"):
        load_rules(path)


def test_a_later_protocol_is_named(path):
    def later(_, content):
        return json.dumps(json.loads(content) | {"protocol": 3})

    path.write_bytes(rewritten(dumps([1]), later))
    with pytest.raises(ValueError, match="protocol after 2"):
        load_rules(path)


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_FILE_BYTES", "decompression"), ("MAX_SKOPS_VALUES", "5,000 values")],
)
def test_an_archive_that_unpacks_past_a_limit_is_refused(limit, message, path, monkeypatch):
    monkeypatch.setattr(limits, limit, 5000)
    path.write_bytes(dumps([0] * 2000, compression=zipfile.ZIP_DEFLATED))
    assert path.stat().st_size < 5000
    with pytest.raises(ValueError, match=message):
        load_rules(path)
