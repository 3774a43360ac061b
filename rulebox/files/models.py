"""Open any model file as a rule set, and write rule files."""

import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rulebox.convert import IMITATE, Record, picked, to_rules
from rulebox.files.foreign import foreign_archive, refuse_foreign
from rulebox.files.pickles import decompressed, read_pickle
from rulebox.files.skops import SCHEMA, members, read_skops
from rulebox.files.writing import write_text
from rulebox.rules import (
    InputError,
    RuleSet,
    Value,
    decode_rules,
    encode_rules,
    limits,
    require_rule_set,
)

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".xls")
# How each library's own model file starts. XGBoost's first key is in JSON or in UBJSON.
_XGBOOST = re.compile(rb'{(\s*"|[iUIlL][\0-\7]+)(learner|Config)')
_LIGHTGBM = re.compile(rb"tree\r?\nversion=")


def load_rules(
    path: str | os.PathLike[str],
    *,
    features: Sequence[str] | None = None,
    key: str | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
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
    cutoff, adverse : optional
        As in `to_rules`.

    Returns
    -------
    RuleSet

    Raises
    ------
    ValueError
        If the file is missing, damaged or past a limit, or `to_rules` refuses its model.
    """
    try:
        model, notes = picked(_read_model(Path(path)), None if key is None else str(key))
        rules = to_rules(model, features=features, cutoff=cutoff, adverse=adverse)
    except InputError as error:
        is_table = Path(path).suffix.lower() in _TABLE_SUFFIXES
        cause = "it is a table, not a model; give the model first" if is_table else error
        raise InputError(f"cannot use {os.fspath(path)}: {cause}") from None
    if not notes:
        return rules
    provenance = replace(rules.provenance, notes=(*rules.provenance.notes, *notes))
    return replace(rules, provenance=provenance)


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
            raise foreign_archive(names)
        return read_skops(content)
    text = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if _XGBOOST.match(text):
        return Record("xgboost.core.Booster", (), {"handle": text})
    if _LIGHTGBM.match(text):
        return Record("lightgbm.basic.Booster", (), {"_handle": text.decode(errors="replace")})
    try:
        return decode_rules(text) if text.startswith(b"{") else read_pickle(content)
    except InputError:
        refuse_foreign(content.removeprefix(codecs.BOM_UTF8))
        raise
