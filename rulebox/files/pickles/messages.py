"""What to say about a file that cannot be read."""

DAMAGED = "it is cut short or damaged; copy or save the model again"
UNREADABLE = (
    "it is not a pickle, a joblib file or a rule file (JSON in UTF-8), or it is cut short or "
    "damaged; check the path, or save the model again with joblib.dump"
)
LEGACY_JOBLIB = "it was written by a joblib older than 0.10; save it again with a current joblib"
