"""A case for each reader of ours: damaged input, made from a seeded generator.

Each function returns rules or raises `InputError`. Anything else is a finding.
"""

import copy
import io
import json
import pickle
import zipfile
from functools import cache

import joblib
import numpy as np
from sklearn.cluster import KMeans
from sklearn.covariance import EllipticEnvelope
from sklearn.model_selection import FixedThresholdClassifier

from rulebox import imitate, load_rules, to_python, to_rules, to_sql
from rulebox.files.pickles import read_pickle
from rulebox.rules import (
    Box,
    Interval,
    decode_rules,
    derived_feature,
    encode_rules,
    formula_text,
    parse_formula,
)
from tests.convert.sources import SOURCES, fitted, forest, library, table
from tests.fuzz import damage
from tests.generated import rule_set

COLUMNS = ["a", "b", "flow rate", "2x", "1e5", "a-b", "é", 'say "x"', "(", "`", "a.b", "nan", "_"]
TOKENS = [*COLUMNS, *"+-*/()" * 3, "**", "−", "×", '"', '"a"', "`b`", ".", "e", "\0", "\ud800", "²"]
TOKENS += ["0", "-0", "1", "2.5", ".5", "1e50", "1e51", "1e-320", "1e999", "9" * 400, "٣", "inf"]
CHECKED = set()


@cache
def model(name):
    X, y = table("complete")
    others = {
        "envelope": lambda: EllipticEnvelope(random_state=0).fit(X),
        "kmeans": lambda: KMeans(2, random_state=0).fit(X),
        "threshold": lambda: FixedThresholdClassifier(forest(), threshold=0.3).fit(X, y == 2),
    }
    return others[name]() if name in others else fitted(name)[0]


def any_name(rng, prefix=""):
    return rng.choice(
        [n for n in (*SOURCES, "envelope", "kmeans", "threshold") if n.startswith(prefix)]
    )


@cache
def saved(name, form):
    match form:
        case int(protocol):
            return pickle.dumps(model(name), protocol)
        case "joblib":
            joblib.dump(model(name), stream := io.BytesIO())
            return stream.getvalue()
        case "skops":
            return library("skops.io").dumps(model(name))
        case "rules":
            return encode_rules(to_rules(model(name), cutoff=2.0 if name == "kmeans" else None))
    last = model(name)[-1] if hasattr(model(name), "steps") else model(name)
    if form == "text":
        return last.booster_.model_to_string()
    return bytes(last.get_booster().save_raw(form))


@cache
def imitation():
    X, y = table("mixed")
    return encode_rules(imitate(X[["ash", "hue", "magnesium"]], y))


def opened(content, path, name=""):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_rules(path, cutoff=2.0 if name == "kmeans" else None)


def with_wrong_values(text, rng, values=damage.JSON_VALUES):
    document = json.loads(text)
    for _ in range(rng.choice([1, 1, 2])):
        damage.put_a_wrong_value(document, values, rng)
    return json.dumps(document)


def pickle_bytes(rng, path):
    content = saved(name := any_name(rng), rng.choice([2, 5, "joblib"]))
    return opened(damage.with_damaged_bytes(content, rng), path, name)


def pickle_opcodes(rng, path):
    content = saved(name := any_name(rng), rng.choice([2, 4, 5]))
    return opened(damage.with_damaged_opcodes(content, rng), path, name)


def attributes(rng, _):
    record = copy.deepcopy(read_pickle(saved(name := any_name(rng), 5)))
    if count := rng.choice([0, 0, 0, 1, 2, 6]):
        for _ in range(count):
            damage.put_a_wrong_value(record, damage.PYTHON_VALUES, rng)
    else:
        damage.put_a_wrong_attribute(record, rng)
    return to_rules(record, cutoff=2.0 if name == "kmeans" else None)


def skops(rng, path):
    content = saved(name := any_name(rng), "skops")
    if rng.random() < 0.2:
        return opened(damage.with_damaged_bytes(content, rng), path, name)
    source, stream = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    chosen = rng.choice([source.namelist()[-1], rng.choice(source.namelist())])
    with zipfile.ZipFile(stream, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            if member == chosen == "schema.json":
                content = with_wrong_values(content, rng)
            elif member == chosen:
                content = damage.with_damaged_bytes(content[:128], rng) + content[128:]
            target.writestr(member, content)
    return opened(stream.getvalue(), path, name)


def xgboost_json(rng, path):
    text = saved(any_name(rng, "xgboost"), "json").decode()
    if rng.random() < 0.5:
        return opened(damage.with_a_wrong_setting(text, rng), path)
    return opened(with_wrong_values(text, rng, [*damage.JSON_VALUES, *damage.WORDS]), path)


def xgboost_binary(rng, path):
    return opened(damage.with_damaged_bytes(saved(any_name(rng, "xgboost"), "ubj"), rng), path)


def lightgbm_text(rng, path):
    damaged = rng.choice([damage.with_damaged_words, damage.with_a_wrong_setting])
    return opened(damaged(saved(any_name(rng, "lightgbm"), "text"), rng), path)


def rule_files(rng, path):
    text = imitation() if rng.random() < 0.25 else saved(any_name(rng), "rules")
    return opened(with_wrong_values(text, rng), path)


def formulas(rng, _):
    def grown(depth):
        if not depth or rng.random() < 0.3:
            return [rng.choice(TOKENS if rng.random() < 0.3 else COLUMNS)]
        inner = [*grown(depth - 1), rng.choice("+-*/"), *grown(depth - 1)]
        return rng.choice([inner, ["(", *inner, ")"], ["-", *inner]])

    tokens = grown(rng.randint(1, 5)) if rng.random() < 0.7 else rng.choices(TOKENS, k=6)
    formula = parse_formula(rng.choice([" ", " ", ""]).join(tokens), COLUMNS)
    assert parse_formula(formula_text(formula), COLUMNS) == formula
    box = Box((Interval("derived", -1.0, float(np.exp(rng.random()))),))
    return rule_set([("ok", box)], [*COLUMNS, derived_feature("derived", formula)])


READERS = {
    reader.__name__: reader
    for reader in (
        *(pickle_bytes, pickle_opcodes, attributes, skops),
        *(xgboost_json, xgboost_binary, lightgbm_text, rule_files, formulas),
    )
}


def check_they_work(rules, rng):
    """Rules that open must also run, read, export and survive being saved."""
    # Much damage is to parts that no rule comes from.
    if (digest := hash(text := encode_rules(rules))) in CHECKED:
        return
    CHECKED.add(digest)
    assert decode_rules(text) == rules
    numbers = [None, 0.0, 1.0, -2.5, 13.0, 1e50, 1e-300, np.inf]
    rows = [
        {f.name: None if f.kind == "category" else rng.choice(pool) for f in rules.column_features}
        for pool in (numbers, numbers[1:-1], numbers[1:5], numbers[1:5])
    ]
    X = {name: [row[name] for row in rows] for name in rows[0]}
    assert (rules.margin(X) >= 0).tolist() == rules.accepts(X).tolist()
    module = {}
    exec(to_python(rules), module)
    exported, own = [module["predict"](row) for row in rows], rules.predict(X).tolist()
    if rules.answer == "value":  # NaN stands for no value, and a link is rounded.
        rounding = rules.scoring.link.rounding if rules.scoring.link else 0
        np.testing.assert_allclose(exported, own, rounding, rounding)
    else:
        assert exported == own
    to_sql(rules, dialect="postgres", form="select", table="t")
    str(rules)
