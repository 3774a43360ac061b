"""Open any model file as a rule set, and write rule files."""

import codecs
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from rulebox.convert import converters
from rulebox.convert.estimator_view import Record
from rulebox.convert.known_range import check_rows
from rulebox.convert.options import add_note, apply_names
from rulebox.convert.pipelines import pick_model
from rulebox.convert.refusals import IMITATE
from rulebox.files.pickles import decompressed, read_pickle
from rulebox.files.read_options import ReadOptions
from rulebox.files.skops import SCHEMA, members, read_skops
from rulebox.files.writing import write_text
from rulebox.measure.recounting import take_reference
from rulebox.rules import (
    InputError,
    RuleSet,
    Value,
    decode_rules,
    encode_rules,
    limits,
    require_rule_set,
    with_reasons,
)

ReasonTexts = Mapping[str, str] | str | os.PathLike[str]

_START_BYTES = 4096
_TABLE = "give the model first, and the table after it"
_UNPACK = "unpack it, and give the model file inside"
_SAVE_MODEL = "save the model itself, with save_model"
_OUTPUT = "give the model or the rule file that it was made from"

# How a file starts, what it is then, and what to do. The first match counts.
_SIGNATURES: tuple[tuple[bytes, str, str], ...] = (
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the model with git lfs pull"),
    (rb"\x80.(\x95.{8})?\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", "a PyTorch file", IMITATE),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras model", IMITATE),
    (
        rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]",
        "an ONNX model or another protocol buffer",
        IMITATE,
    ),
    (rb".{4}TFL3", "a TensorFlow Lite model", IMITATE),
    (rb'.{4}\0\0\0\0{".*"dtype"', "a safetensors file", IMITATE),
    (rb"GGUF", "a GGUF model", IMITATE),
    (rb"CBM1", "a CatBoost model", IMITATE),
    (rb'\s*{\s*"(ctr_data|features_info|model_info|oblivious_trees)"', "a CatBoost model", IMITATE),
    (rb"RD[XAB][23]\n|[XB]\n\0\0\0[\x02\x03]", "an R data file", IMITATE),
    (rb"\xac\xed\0\x05", "a Java object, such as a Weka model", IMITATE),
    (rb"MATLAB \d", "a MATLAB file", IMITATE),
    (rb"svm_type |solver_type ", "a LIBSVM or LIBLINEAR model", IMITATE),
    (rb"\s*<.*<PMML\b|\s*<PMML\b", "a PMML model", IMITATE),
    (
        rb"(binf)?.{136}.\0{7}\w+:\w+\x06\0{7}gbtree|binf",
        "an XGBoost model in the old binary format",
        "load it in XGBoost 1.6 to 3.0, and save it as .json or .ubj",
    ),
    (rb'booster\[0\]:|\s*\[\s*{\s*"nodeid"', "a dump of XGBoost's trees", _SAVE_MODEL),
    (rb'\s*{\s*"name":\s*"tree"', "a dump of LightGBM's trees", _SAVE_MODEL),
    (rb"\s*(--|#|\"\"\"|/\*|{#).*exported by rulebox", "code that rulebox exported", _OUTPUT),
    (rb"\s*<(?i:!doctype html|html)", "a web page, such as a report", "give the model's own file"),
    (rb"\s*<\?xml", "an XML file", IMITATE),
    (rb"\xff\xfe|\xfe\xff", "text in UTF-16", "if it is a rule file, save it as UTF-8"),
    (rb"\x93NUMPY", "a numpy array", "give a fitted model"),
    (rb"PAR1|ARROW1", "a table, not a model", _TABLE),
    (rb"SQLite format 3|.{8}DUCK", "a database, not a model", "give the model first"),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", "decompress it first"),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!", "a 7-Zip or RAR archive", _UNPACK),
)
# The same, by the name of a member of a ZIP archive.
_MEMBERS = (
    (r"[^/]+/data\.pkl$", "a PyTorch file", IMITATE),
    (r"model\.weights\.h5$", "a Keras model", IMITATE),
    (r"model\.ini$", "an H2O model", IMITATE),
    (r"xl/workbook", "a table, not a model", _TABLE),
    (r".*\.npy$", "an archive of numpy arrays", "give a fitted model"),
)

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".xls")
# How each library's own model file starts. XGBoost's first key is in JSON or in UBJSON.
_XGBOOST = re.compile(rb'{(\s*"|[iUIlL][\0-\7]+)(learner|Config)')
_LIGHTGBM = re.compile(rb"tree\r?\nversion=")


def _refuse_foreign(content: bytes) -> None:
    for pattern, kind, remedy in _SIGNATURES:
        if re.match(pattern, content[:_START_BYTES], re.DOTALL):
            raise _refusal(kind, remedy)


def _foreign_archive(members: Sequence[str]) -> InputError:
    for pattern, kind, remedy in _MEMBERS:
        if any(re.match(pattern, name) for name in members):
            return _refusal(kind, remedy)
    return _refusal("a ZIP archive", _UNPACK)


def _refusal(kind: str, remedy: str) -> InputError:
    if remedy is IMITATE:
        return InputError(f"it is {kind}, which rulebox does not open. {IMITATE}")
    return InputError(f"it is {kind}; {remedy}")


def to_rules(
    model: object,
    *,
    features: Sequence[str] | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
    before: Sequence[object] | None = None,
    zeros_missing: bool = False,
    pandas_categories: Sequence[str] | None = None,
    reference: Any = None,
    as_is: bool = False,
    max_reasons: int | None = None,
    reason_texts: ReasonTexts | None = None,
) -> RuleSet:
    """The rule set of a fitted model, in the units of the columns that it or its first step takes.

    Parameters
    ----------
    model : estimator or RuleSet
        One of rulebox's estimators; a tree, forest, booster, linear model, ``IsolationForest``,
        ``NearestCentroid``, ``EllipticEnvelope`` or ``KMeans`` of scikit-learn; a classifier or
        regressor of XGBoost or LightGBM; or pyod's ``IForest`` or ``HBOS``. It may be in a search,
        a calibration or a ``Pipeline``, whose steps ``docs/models.md`` lists.
    features : sequence of str, optional
        Names for the columns of a model that was fitted on an array, in order. Without them the
        columns are ``x0``, ``x1`` and so on.
    cutoff : float, optional
        A new threshold, in the model's own units: the second class's probability, a detector's
        ``score_samples`` (pyod's ``decision_function``), or a distance. ``KMeans`` needs one.
        A regressor becomes a filter, which accepts a value from there up as "high".
    adverse : label, optional
        A class to treat as a rejection, so that its rows get reasons.
    before : list, optional
        Fitted steps that rows pass through first, in order, or their files: a scaler that was
        saved apart, for one.
    zeros_missing : bool, default False
        For XGBoost: the model is given a sparse matrix, in which it takes a zero for missing.
    pandas_categories : sequence of str, optional
        For LightGBM: the columns that were pandas categories, which it does not record.
    reference : array, data frame or path of a table, optional
        Typical rows, such as last year's applicants. The rules store their statistics, and measure
        each contribution to a score from their average.
    as_is : bool, default False
        Take the ``reference`` even if it lies far outside all that the model knows.
    max_reasons : int, optional
        Give a rejected row up to this many reasons, from 1 to 10, in every export.
    reason_texts : mapping or path of a TOML file, optional
        For each column, your own wording of a reason that blames it.

    Returns
    -------
    RuleSet
        Its ``provenance.notes`` say how far it agrees with a model that rulebox did not train.

    Raises
    ------
    ValueError
        If the model is not fitted or not supported. A model is never approximated.
    """
    rules = converters.to_rules(
        model,
        cutoff=cutoff,
        adverse=adverse,
        before=_read_steps(before),
        zeros_missing=zeros_missing,
        pandas_categories=pandas_categories,
    )
    rules = rules if features is None else apply_names(rules, features)
    return apply_reasons(_with_reference(rules, reference, as_is), max_reasons, reason_texts)


def load_rules(
    path: str | os.PathLike[str],
    *,
    features: Sequence[str] | None = None,
    key: str | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
    before: Sequence[object] | None = None,
    zeros_missing: bool = False,
    pandas_categories: Sequence[str] | None = None,
    reference: Any = None,
    as_is: bool = False,
    max_reasons: int | None = None,
    reason_texts: ReasonTexts | None = None,
) -> RuleSet:
    """Read a rule file, or the rules of a model in a file of pickle, joblib or skops.

    XGBoost's and LightGBM's own files open too. Each is read as data: nothing that it names is
    imported or called.

    Parameters
    ----------
    path : str or path
        The file. Its contents say what kind it is, and whether it is compressed.
    features : sequence of str, optional
        Names for the columns of a model that was fitted on an array, in order.
    key : str, optional
        The model's entry in a saved dict, or its place in a list. ``"scaler,model"`` names the
        steps that rows pass through, in order. Not needed if the rest is plain data.
    cutoff, adverse, before, zeros_missing, pandas_categories : optional
    reference, as_is, max_reasons, reason_texts : optional
        As in `to_rules`.

    Returns
    -------
    RuleSet

    Raises
    ------
    ValueError
        If the file is missing, damaged or past a limit, or `to_rules` refuses its model.
    """
    steps = _read_steps(before)
    try:
        model, notes = pick_model(_read_model(Path(path)), None if key is None else str(key))
        rules = to_rules(
            model,
            features=features,
            cutoff=cutoff,
            adverse=adverse,
            before=steps,
            zeros_missing=zeros_missing,
            pandas_categories=pandas_categories,
        )
    except InputError as error:
        is_table = Path(path).suffix.lower() in _TABLE_SUFFIXES
        cause = "it is a table, not a model; give the model first" if is_table else error
        raise InputError(f"cannot use {os.fspath(path)}: {cause}") from None
    rules = _with_reference(reduce(add_note, notes, rules), reference, as_is)
    return apply_reasons(rules, max_reasons, reason_texts)


def apply_reasons(rules: RuleSet, most: int | None, texts: ReasonTexts | None) -> RuleSet:
    """The rules with up to ``most`` reasons, in the words of a mapping or of a TOML file."""
    if texts is not None and not isinstance(texts, Mapping):
        texts = dict(_read_texts(Path(texts)))
    return with_reasons(rules, most, texts)


def _read_texts(path: Path) -> Iterator[tuple[str, str]]:
    example = 'Write one line for each column, such as income = "Income is too low"'
    try:
        pending = [*tomllib.loads(path.read_text(encoding="utf-8-sig")).items()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        advice = "with quotes round a name that holds a space or an accent"
        raise InputError(f"cannot use {path}: {error}. {example}, {advice}") from None
    if not pending:
        raise InputError(f"{path} holds no text. {example}")
    for name, text in pending:
        if isinstance(text, dict):  # TOML reads an unquoted Sepal.Length as a table.
            pending += [(f"{name}.{key}", inner) for key, inner in text.items()]
        elif isinstance(text, str):
            yield name, text
        else:
            raise InputError(f"cannot use {path}: {name!r} has no text in quotes. {example}")


def _with_reference(rules: RuleSet, reference: Any, as_is: bool) -> RuleSet:
    if reference is None:
        return rules
    if isinstance(reference, str | os.PathLike):
        # Only a table needs its readers, which are slow to import.
        from rulebox.files.tables.rows import read_rows
        from rulebox.files.tables.table import open_table

        with open_table(Path(reference), ReadOptions(as_is=as_is)) as table:
            reference = read_rows(table, rules, all_features=True).columns
    check_rows(rules, reference, as_is)
    return take_reference(rules, reference)


def save_rules(rules: RuleSet, path: str | os.PathLike[str]) -> None:
    """Write a rule file, whole or not at all.

    Parameters
    ----------
    rules : RuleSet
    path : str or path
        The JSON file to write or replace.
    """
    require_rule_set(rules)
    text = encode_rules(rules)
    limits.check_file_size(len(text.encode()))
    write_text(Path(path), text)


def _read_steps(before: object) -> list[object]:
    """Each step, read from its file if it is given as one. A lone step needs no list."""
    if before is None:
        return []
    steps = list(before) if isinstance(before, list | tuple) else [before]
    return [_read_step(Path(s)) if isinstance(s, str | os.PathLike) else s for s in steps]


def _read_step(path: Path) -> object:
    try:
        saved = _read_model(path)
    except InputError as error:
        raise InputError(f"cannot use {path} as a step before the model: {error}") from None
    try:
        return pick_model(saved, None)[0]
    except InputError:
        raise InputError(
            f"{path} holds several objects; save each step in its own file, or all in a Pipeline"
        ) from None


def _read_model(path: Path) -> object:
    try:
        limits.check_file_size(path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(limits.MAX_FILE_BYTES + 1)
    except IsADirectoryError:
        raise InputError(
            f"it is a folder; give the model's own file, such as MLflow's model.pkl. {IMITATE}"
        ) from None
    except OSError as error:
        raise InputError(f"{(error.strerror or str(error)).lower()}; check the path") from None
    content = decompressed(content)
    limits.check_file_size(len(content))
    if not content:
        raise InputError("it is empty; copy or save the model again")
    if content.startswith(b"PK\x03\x04"):
        if SCHEMA not in (names := members(content)):
            raise _foreign_archive(names)
        return read_skops(content)
    text = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if _XGBOOST.match(text):
        return Record("xgboost.core.Booster", (), {"handle": text})
    if _LIGHTGBM.match(text):
        return Record("lightgbm.basic.Booster", (), {"_handle": text.decode(errors="replace")})
    try:
        return decode_rules(text) if text.startswith(b"{") else read_pickle(content)
    except InputError:
        _refuse_foreign(content.removeprefix(codecs.BOM_UTF8))
        raise
