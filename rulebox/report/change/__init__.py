"""The change report: a new model against the one that it would replace."""

from rulebox.report.change.comparison import compare_models, error_blocks, error_records
from rulebox.report.evidence.gathering import SourceFile

__all__ = ["SourceFile", "compare_models", "error_blocks", "error_records"]
