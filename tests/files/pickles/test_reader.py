"""A pickle is data: nothing in it runs, and it cannot cost much more than its size."""

import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulebox import load_rules
from rulebox.convert.estimator_view import Record
from rulebox.files.pickles import read_pickle
from rulebox.rules import limits
from rulebox.rules.errors import InputError


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize("dump", [joblib.dump, lambda v, path: path.write_bytes(pickle.dumps(v))])
@pytest.mark.parametrize("place", [lambda v: v, lambda v: np.array([v], dtype=object)])
def test_a_named_function_is_not_called(dump, place, tmp_path):
    mark, path = tmp_path / "called", tmp_path / "model.pkl"
    call = place(Reduced(Path.touch, (mark,)))
    dump(call, path)
    with pytest.raises(ValueError, match="not a supported model"):
        load_rules(path)
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    tree.attached = call
    dump(tree, path)
    assert len(load_rules(path)) == 2
    assert not mark.exists()
    joblib.load(path)
    assert mark.exists()


def test_a_named_module_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "colleague.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    assert read_pickle(b"ccolleague\nModel\n)R.").name == "colleague.Model"
    assert "colleague" not in sys.modules


def test_state_cannot_be_set_on_a_class():
    with pytest.raises(InputError, match="damaged"):
        read_pickle(b"\x80\x02cnumpy\nndarray\n(N}Vchanged\nI1\nstb.")


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3),
        np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)),
        np.asfortranarray(np.array([["a", None], [1.5, True]], dtype=object)),
        np.array(["größe", ""]),
        np.array([(1, 2.5)], dtype=np.dtype([("a", "u1"), ("b", "f8")], align=True)),
    ],
    ids=str,
)
def test_arrays_come_back_equal(array, tmp_path):
    joblib.dump([array, array], tmp_path / "arrays")
    contents = [pickle.dumps([array, array], protocol) for protocol in (0, 2, 4, 5)]
    for content in [*contents, (tmp_path / "arrays").read_bytes()]:
        assert [found.tolist() for found in read_pickle(content)] == [array.tolist()] * 2


@pytest.mark.parametrize(
    ("shape", "dtype", "data"),
    [
        ((10**12,), "f8", bytes(8)),
        ((-1,), "f8", bytes(8)),
        ((2,), object, [1]),
        ((1,), object, bytes(8)),
        ((1,), "U1", b"\xff" * 4),
    ],
)
def test_an_array_that_belies_its_shape_or_type_is_refused(shape, dtype, data):
    function, arguments, _ = np.zeros(1).__reduce__()
    content = pickle.dumps(Reduced(function, arguments, (1, shape, np.dtype(dtype), False, data)))
    with pytest.raises(InputError, match="damaged"):
        read_pickle(content)


def test_many_copies_of_one_long_value_are_refused():
    function, arguments, _ = np.zeros(1).__reduce__()
    state = (1, (1000,), np.dtype(object), False, [None] * 1000)
    with pytest.raises(InputError, match="damaged"):
        read_pickle(pickle.dumps([Reduced(function, arguments, state) for _ in range(1000)]))


def test_a_deeply_nested_key_is_never_hashed():
    (key,) = read_pickle(b"})" + pickle.TUPLE1 * 200_000 + b"Ns.")
    assert isinstance(key, Record)


def test_arrays_nested_past_the_limit_are_refused():
    wrapper = (
        b"cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}(Vdtype\nNVshape\n)ub"  # Then a pickle.
    )
    with pytest.raises(InputError, match="nested past the limit"):
        read_pickle(wrapper * 5000)


def test_a_pickle_past_the_limit_on_opcodes_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PICKLE_OPCODES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 pickle opcodes"):
        read_pickle(pickle.dumps(list(range(1000))))


def test_nodes_with_a_field_that_is_an_array_keep_their_numbers():
    nodes = np.array([(1.5, [1, 2], 7)], dtype=[("cut", "f8"), ("bits", "u4", 2), ("rows", "i8")])
    assert read_pickle(pickle.dumps(nodes)).tolist() == [(1.5, 7)]


def test_an_array_as_dill_saves_it_comes_back_equal():
    function, arguments, state = np.arange(3.0).__reduce__()
    content = pickle.dumps(Reduced(print, (function, arguments, state, None), None), 0)
    content = content.replace(b"__builtin__\nprint", b"dill._dill\n_create_array")
    assert read_pickle(content).tolist() == [0, 1, 2]
