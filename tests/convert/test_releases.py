"""Models that real releases of each library saved, beside the answers that those releases gave."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

from rulebox import load_rules
from tests.convert.releases import recipes

SAVED = sorted(path.parent for path in Path(recipes.__file__).parent.glob("*/answers.json"))


def check(folder):
    for name, saved in json.loads((folder / "answers.json").read_text()).items():
        for file in saved["files"]:
            options = saved["options"] | {"features": saved["columns"]}
            if saved["refusal"]:
                with pytest.raises(ValueError, match=saved["refusal"]):
                    load_rules(folder / file, **options)
                if "before" not in saved:
                    continue
                options["before"] = [folder / saved["before"]]
            check_answers(load_rules(folder / file, **options), saved, f"{name}: {file}")


def check_answers(rules, saved, name):
    assert not any("also carries" in note for note in rules.provenance.notes), name
    if "values" in saved:
        np.testing.assert_allclose(
            rules.predict(recipes.ROWS), saved["values"], 0, 1e-5, err_msg=name
        )
        return
    labels, rows = saved["labels"], recipes.ROWS
    assert len(set(labels)) > 1, name
    if rules.rejected_label == "outlier":
        normal = 0 if rules.provenance.method in ("IForest", "HBOS") else 1
        assert rules.accepts(rows).tolist() == [label == normal for label in labels], name
        return
    assert rules.predict(rows).tolist() == labels, name
    if "chances" in saved and rules.scoring and rules.scoring.link:
        scores = rules.score(rows)
        chances = rules.scoring.link.of(scores if scores.ndim == 1 else scores[:, 1])
        np.testing.assert_allclose(chances, saved["chances"], 0, 1e-5, err_msg=name)


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_a_file_answers_as_under_the_release_that_saved_it(folder):
    check(folder)


@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm", "pyod"])
def test_the_installed_release_is_followed_too(library, tmp_path):
    pytest.importorskip(library)
    with warnings.catch_warnings(action="ignore"):
        recipes.save(library, tmp_path)
    check(tmp_path)


def test_the_manual_lists_the_releases_that_are_tested():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    names = {
        "XGBoost": "xgboost",
        "LightGBM": "lightgbm",
        "scikit-learn": "sklearn",
        "pyod": "pyod",
        "imbalanced-learn": "imblearn",
    }
    listed = {
        f"{names[library]}-{release}"
        for library, releases in re.findall(
            r"^\| ([\w-]+) \| (\d+\.[\d., ]+) \|", manual, re.MULTILINE
        )
        for release in releases.split(", ")
    }
    assert listed == {folder.name for folder in SAVED}
