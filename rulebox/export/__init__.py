"""From a rule set to SQL and Python."""

from rulebox.export.column_check import TYPE_WARNINGS
from rulebox.export.dbt import to_dbt
from rulebox.export.dialects import DIALECTS, dialect_named
from rulebox.export.javascript import to_javascript
from rulebox.export.polars import to_polars
from rulebox.export.python import to_python
from rulebox.export.source_text import reading_warnings
from rulebox.export.sql import (
    CHECKS,
    FILTERS,
    FORMS,
    VIEW_SUFFIX,
    check_form,
    hash_in_view,
    not_run,
    to_sql,
)
from rulebox.export.sql_literals import column_labels, postgres_text, standard_text
from rulebox.export.sql_names import column_names, qualified, quoted, table_parts
from rulebox.export.sql_query import ANSWERS
from rulebox.export.trials.hard_rows import HardRows, hard_rows
from rulebox.export.trials.space import HUGE, Space, storable
from rulebox.export.trials.trial import Trial
