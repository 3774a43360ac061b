"""A healthy file that rulebox does not open is named, and never called damaged."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from sklearn.svm import SVC

from rulebox import load_rules, to_python, to_rules, to_sql
from tests.convert.sources import fitted, table

# Python's own parser warns of what looks like an escape.
pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape sequence")


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(*names):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            for name in names:
                archive.writestr(name, "{}")

    return written(write)


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("model.joblib"))


def with_persistent_ids(stream):
    class Pickler(pickle.Pickler):
        def persistent_id(self, thing):
            return "weights" if thing == 7 else None

    Pickler(stream).dump([7])


# How the files of each library start.
MODELS = {
    "an ONNX model": b"\x08\x0a\x12\x08skl2onnx\x1a\x061.19.1",
    "an HDF5 file": b"\x89HDF\r\n\x1a\n\0\0",
    "a CatBoost model": b"CBM1\x10\x08\0\0",
    "a PMML model": b'<?xml version="1.0"?>\n<!-- scorecard -->\n<PMML version="4.4"></PMML>',
    "an R data file": gzip.compress(b"X\n\0\0\0\3\0\4\3\1"),
    "a safetensors file": b'8\0\0\0\0\0\0\0{"w":{"dtype":"F64","shape":[1]}}',
    "a Keras model": zipped("metadata.json", "config.json", "model.weights.h5"),
    "a PyTorch file": zipped("model/data.pkl", "model/version"),
    "an SVC converts only with kernel='linear'": pickle.dumps(SVC()),
    "not a whole pickle": b"\0\1\2 of some other kind",
}
OTHERS = {
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "a PyTorch file": lambda: pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2),
    "a ZIP archive; unpack": lambda: zipped("model.pkl"),
    "a tar archive; unpack": lambda: written(tarred),
    "a numpy array": lambda: written(lambda stream: np.save(stream, [1])),
    "archive of numpy arrays": lambda: written(lambda stream: np.savez(stream, [1])),
    "a table": lambda: written(table("complete")[0].to_parquet),
    "a table, not": lambda: written(table("complete")[0].to_excel),
    "a pickle of Python 2": lambda: b"\x80\x02}q\x00U\x01aq\x01K\x01s.",
    "stored elsewhere": lambda: written(with_persistent_ids),
    "code that rulebox": lambda: to_python(to_rules(fitted("logistic")[0])).encode(),
    "that rulebox exported": lambda: to_sql(
        to_rules(fitted("isolation")[0]), dialect="duckdb"
    ).encode(),
    "dump of LightGBM": lambda: json.dumps(fitted("lightgbm")[0].booster_.dump_model()).encode(),
    "dump of XGBoost": lambda: (
        f"[\n{fitted('xgboost')[0].get_booster().get_dump(dump_format='json')[0]}]".encode()
    ),
    "recarray": lambda: pickle.dumps(np.rec.array([(1, 2.0)])),
    "ndarray": lambda: pickle.dumps(np.array(["\ud800"])),
}


def refusal(content, folder):
    (folder / "model").write_bytes(content)
    with pytest.raises(ValueError, match="cannot use") as refused:
        load_rules(folder / "model")
    return str(refused.value).partition("model: ")[2]


@pytest.mark.parametrize("kind", MODELS)
def test_another_kind_of_model_is_named_and_pointed_to_imitate(kind, tmp_path):
    message = refusal(MODELS[kind], tmp_path)
    assert kind in message
    assert "rulebox imitate DATA --predictions COL" in message
    assert "damaged" not in message


@pytest.mark.parametrize("kind", OTHERS)
def test_any_other_healthy_file_is_named(kind, tmp_path):
    message = refusal(OTHERS[kind](), tmp_path)
    assert kind.replace("recarray", "ndarray") in message
    assert "damaged" not in message
