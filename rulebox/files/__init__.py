"""Tables, pickles and rule files.

Every command imports this package as it starts, so it offers only what loads quickly. The rest is
imported where it is needed: `rulebox.files.tables` reads tables with Arrow, and
`rulebox.files.models` opens and saves models.
"""

from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target, write_text, write_whole

__all__ = ["ReadOptions", "check_target", "write_text", "write_whole"]
