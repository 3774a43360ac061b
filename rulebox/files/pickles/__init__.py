"""Pickle and joblib files, read as data and never run."""

from rulebox.files.pickles.arrays import build_array, count_of
from rulebox.files.pickles.compression import decompressed
from rulebox.files.pickles.messages import DAMAGED
from rulebox.files.pickles.objects import named
from rulebox.files.pickles.reader import read_pickle, safe_key

__all__ = ["DAMAGED", "build_array", "count_of", "decompressed", "named", "read_pickle", "safe_key"]
