import unicodedata

import pytest
from sklearn.tree import DecisionTreeClassifier

from rulebox import to_rules
from rulebox.measure.answers import find_label

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "défaut") for form in ("NFC", "NFD"))


@pytest.mark.parametrize(
    ("given", "labels", "found"),
    [
        (DECOMPOSED, ["ok", COMPOSED], COMPOSED),
        (DECOMPOSED, [COMPOSED, DECOMPOSED], DECOMPOSED),
        ("OK", ["ok"], None),
        (" TRUE", [False, True], True),
        ("0", [False, True], False),
        ("1.0", [0, 1], 1),
        (1, ["0", "1"], "1"),
        ("1", ["001", "1.0"], "1.0"),
        ("1.1", ["1.10", "1.1"], "1.1"),
        ("1", ["1.0", "1.00"], None),
        (str(2**53 + 1), [2**53, 2**53 + 1], 2**53 + 1),
    ],
)
def test_the_label_that_a_user_means(given, labels, found):
    assert repr(find_label(given, labels)) == repr(found)


@pytest.mark.parametrize(("label", "typed"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_the_adverse_class_is_found_however_its_accent_is_encoded(label, typed):
    tree = DecisionTreeClassifier().fit([[0.0], [1.0]], ["ok", label])
    rules = to_rules(tree, adverse=typed)
    assert rules.rejected_label == label
    assert rules.accepts([[0.0], [1.0]]).tolist() == [True, False]
