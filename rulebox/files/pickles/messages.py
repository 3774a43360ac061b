"""What to say about a file that cannot be read."""

from rulebox.convert import IMITATE

DAMAGED = "it is cut short or damaged; copy or save the model again"
UNKNOWN = (
    "it is not a whole pickle, joblib, skops or rule file, or a model file of XGBoost or LightGBM; "
    f"check the path. {IMITATE}"
)
LEGACY_JOBLIB = "it was written by a joblib older than 0.10; save it again with a current joblib"
