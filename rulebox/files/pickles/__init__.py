"""Pickle and joblib files, read as data and never run."""

from rulebox.files.pickles.compression import decompressed
from rulebox.files.pickles.reader import read_pickle

__all__ = ["decompressed", "read_pickle"]
