"""From a fitted model, ours or scikit-learn's, to a rule set."""

from rulebox.convert.bundles import picked
from rulebox.convert.converters import to_rules
from rulebox.convert.estimator_view import Record, plain
from rulebox.convert.pipelines import encoded_columns, steps_of
from rulebox.convert.refusal import IMITATE
from rulebox.convert.stages import Encode, spells_missing
from rulebox.convert.summary import unused_label
