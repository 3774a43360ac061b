"""Opening model files, sound and faulty, and writing rule files."""

import codecs
import gzip
import pickle
import subprocess
import sys
from collections import OrderedDict
from datetime import datetime
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rulebox import BoxDetector, load_rules, save_rules, to_rules
from rulebox.rules import InputError, limits
from rulebox.rules.rulefile import encode_rules
from tests.convert.edges import CATEGORIES, table


@pytest.fixture(scope="module")
def model():
    X, y = table(missing=0.1)
    tree = DecisionTreeClassifier(max_depth=3, random_state=np.random.RandomState(0))
    pipeline = make_pipeline(OneHotEncoder(dtype=int), tree).fit(X[CATEGORIES], y)
    pipeline.attached = [
        X.assign(when=datetime(2020, 1, 1), kind=pd.Categorical(y)),
        OrderedDict({(1, 2): {3}, None: frozenset("a"), 2**70: bytearray(b"x"), b"": 1j}),
        np.ma.masked_invalid([1.0, np.nan]),
        np.zeros((2, 3, 4)).transpose(1, 0, 2),
        np.zeros(2, [("name", object), ("grid", float, (2, 2))]),
        np.array(["", "größe"], dtype=">U5"),
        np.array([b"x"]),
        np.array(["x"], dtype=np.dtypes.StringDType()),
        np.empty((0, 3)),
        np.array(3),
        np.str_(""),
        np.bytes_(b""),
        np.datetime64("2020"),
        np.random.default_rng(0),
        pipeline,
    ]
    return pipeline


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pkl"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol_opens_whatever_is_attached(model, protocol, path):
    path.write_bytes(pickle.dumps(model, protocol))
    assert load_rules(path) == to_rules(model)


@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_every_joblib_compression_opens(model, compress, path):
    joblib.dump(model, path, compress=compress)
    assert load_rules(str(path)) == to_rules(model)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: codecs.BOM_UTF8 + b"\r\n" + text.replace(b"\n", b"\r\n"),
        gzip.compress,
    ],
    ids=["plain", "from a Windows editor", "gzip"],
)
def test_a_rule_file_opens_under_any_name(model, saved, path):
    rules = to_rules(model)
    save_rules(rules, path)
    path.write_bytes(saved(path.read_bytes()))
    assert load_rules(path) == rules


def test_opening_a_pickle_imports_none_of_what_it_names(model, path):
    joblib.dump(model, path)
    script = (
        "import sys, rulebox; print(len(rulebox.load_rules(sys.argv[1])), "
        "*{'sklearn', 'scipy', 'pandas', 'joblib'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert ran.stdout.split() == [str(len(to_rules(model)))]


def newer_state():
    detector = BoxDetector()
    detector.__getstate__ = lambda: {"format": "rulebox-model", "version": 2}
    return pickle.dumps(detector)


FAULTS = {
    "empty": (lambda m: b"", "is empty"),
    "truncated pickle": (lambda m: pickle.dumps(m)[:-40], "cut short"),
    "truncated gzip": (lambda m: gzip.compress(pickle.dumps(m))[:-4], "cut short"),
    "truncated rule file": (lambda m: encode_rules(to_rules(m)).encode()[:-40], "truncated"),
    "text": (lambda m: b"x marks the spot\n", "not a whole pickle"),
    "utf-16": (lambda m: encode_rules(to_rules(m)).encode("utf-16"), "UTF-8"),
    "other json": (lambda m: b'{"cells": []}', "not a rule file"),
    "endless nesting": (lambda m: b'{"format": ' + b"[" * 100_000, "32 deep"),
    "a list": (lambda m: pickle.dumps([1, 2]), "list is not a supported model"),
    "a frame": (lambda m: pickle.dumps(table()[0]), "DataFrame (from pandas"),
    "a bundle": (
        lambda m: pickle.dumps({"scaler": StandardScaler(), "model": m}),
        "dict with a StandardScaler at 'scaler', a Pipeline at 'model'",
    ),
    "two pickles": (lambda m: pickle.dumps(m) * 2, "several pickles"),
    "a forest": (lambda m: pickle.dumps(RandomForestClassifier()), "Classifier is not fitted"),
    "unfitted tree": (lambda m: pickle.dumps(DecisionTreeClassifier()), "is not fitted"),
    "unfitted detector": (lambda m: pickle.dumps(BoxDetector()), "BoxDetector is not fitted"),
    "newer pickle": (lambda m: newer_state(), "version 2"),
    "newer rule file": (lambda m: b'{"format": "rulebox-rules", "version": 9}', "version 9"),
    "legacy joblib": (lambda m: b"ZF0x1f", "joblib older than"),
    "legacy wrapper": (lambda m: b"cjoblib.numpy_pickle\nNDArrayWrapper\n.", "joblib older than"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_model_gives_one_message_that_names_the_file_and_cause(fault, model, cli, path):
    content, cause = FAULTS[fault]
    path.write_bytes(content(model))
    ran = cli("export", "model.pkl", "--to", "json")
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (2, "", 1)
    assert "model.pkl" in ran.err
    assert cause in ran.err


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.pkl", "no such file"), (".", "it is a folder"), ("data.csv", "a table, not a model")],
)
def test_a_wrong_path_is_named(name, cause, tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=cause):
        load_rules(tmp_path / name)


def test_a_file_past_the_limit_is_refused_unread(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="MiB, before and after decompression"):
        load_rules(path)


@pytest.mark.parametrize("compress", ["zlib", "gzip", "bz2", "xz", "lzma"])
def test_decompression_stops_at_the_limit(compress, path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    joblib.dump(np.zeros(2**18), path, compress=compress)
    with pytest.raises(ValueError, match="1 MiB"):
        load_rules(path)


def test_a_rule_file_that_could_not_be_opened_again_is_not_written(model, path, monkeypatch):
    path.write_text("earlier")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="MiB"):
        save_rules(to_rules(model), path)
    assert path.read_text() == "earlier"


def test_saving_a_model_in_place_of_rules_points_to_the_conversion(model, path):
    with pytest.raises(ValueError, match="pass to_rules"):
        save_rules(model, path)


@pytest.mark.parametrize("key", ["rejected_label", "low"])
def test_a_rule_file_with_a_key_twice_is_refused(tmp_path, key):
    text = (Path(__file__).parents[1] / "frozen/v1/BoxDetector.json").read_text()
    (tmp_path / "m.json").write_text(text.replace(f'"{key}":', f'"{key}": 0, "{key}":', 1))
    with pytest.raises(InputError, match=f"the key '{key}' twice"):
        load_rules(tmp_path / "m.json")
