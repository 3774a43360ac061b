"""The standard methods that a learner is shown beside.

Each is a function of training rows, their class codes and test rows. It returns a score for each
test row, higher for more familiar, and the class it would give the row if it accepted it.
"""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import OneClassSVM

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.folds import FOLDS
from rulebox.learn.training import UNKNOWN
from rulebox.rules import MAX_VALUE

Baseline = Callable[[Floats, Positions, Floats], tuple[Floats, Positions]]

# Several baselines take time in the square of the training rows.
MOST_TRAINING_ROWS = 10_000
MOST_CATEGORIES = 100
NEIGHBOURS = 5
# A baseline is refitted on further folds until this many held-out rows set its threshold.
CALIBRATION_ROWS = 40


def encode(table: Columns) -> Floats:
    """Give numbers as they are, NaN where unusable, and a 0/1 column for each common category."""
    encoded = []
    for column in table.arrays.values():
        if column.dtype == object:
            common = Counter(column.tolist()).most_common(MOST_CATEGORIES)
            encoded += [column == category for category, _ in common]
        else:
            encoded.append(np.where(np.abs(column) <= MAX_VALUE, column, np.nan))
    return np.column_stack(encoded).astype(np.float64)


def run_baseline(
    baseline: Baseline, train: Floats, codes: Positions, test: Floats, *, coverage: float = 0.95
) -> tuple[Floats, Positions]:
    """Score and label the test rows, on standardised features with medians for missing values.

    A row is rejected below the score that ``coverage`` of held-out training rows reach.
    """
    sample = np.random.default_rng(0).permutation(len(train))[:MOST_TRAINING_ROWS]
    train, codes = train[sample], codes[sample]
    if np.isnan(train).any() or np.isnan(test).any():
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        train, test = imputer.fit_transform(train), imputer.transform(test)
    scaler = StandardScaler()
    train, test = scaler.fit_transform(train), scaler.transform(test)

    held_scores: list[float] = []
    for held in np.array_split(np.arange(len(train)), min(FOLDS, len(train))):
        if len(held_scores) < CALIBRATION_ROWS and len(held) < len(train):
            rest = np.delete(train, held, axis=0), np.delete(codes, held)
            held_scores.extend(baseline(*rest, train[held])[0])
    threshold = np.quantile(held_scores or [0.0], 1 - coverage, method="weibull")
    scores, answers = baseline(train, codes, test)
    return scores, np.where(scores >= threshold, answers, UNKNOWN)


def always_unknown(train: Floats, codes: Positions, test: Floats) -> tuple[Floats, Positions]:
    """Reject every row: what a measure gives to a model that knows nothing."""
    return np.zeros(len(test)), np.full(len(test), UNKNOWN)


def nearest_row(train: Floats, codes: Positions, test: Floats) -> tuple[Floats, Positions]:
    """Score by the distance to the nearest training row, with features scaled to their range."""
    scaler = MinMaxScaler().fit(train)
    nearest, gaps = pairwise_distances_argmin_min(scaler.transform(test), scaler.transform(train))
    return -gaps, codes[nearest]


def logistic_regression(train: Floats, codes: Positions, test: Floats) -> tuple[Floats, Positions]:
    """Score by the highest class probability of an ordinary, closed-set classifier."""
    if len(np.unique(codes)) == 1:
        return np.ones(len(test)), np.full(len(test), codes[0])
    model = LogisticRegression(max_iter=1000).fit(train, codes)
    return model.predict_proba(test).max(axis=1), model.predict(test)


def _one_class(score: Callable[[Floats, Floats], Floats]) -> Baseline:
    return lambda train, codes, test: (score(train, test), np.full(len(test), codes[0]))


def _isolation_forest(train: Floats, test: Floats) -> Floats:
    return np.asarray(IsolationForest(random_state=0).fit(train).score_samples(test))


def _one_class_svm(train: Floats, test: Floats) -> Floats:
    return np.asarray(OneClassSVM().fit(train).score_samples(test))


def _gaussian(train: Floats, test: Floats) -> Floats:
    return -np.asarray(LedoitWolf().fit(train).mahalanobis(test))


def _parzen(train: Floats, test: Floats) -> Floats:
    """Log density under Gaussian kernels with Scott's bandwidth, up to a constant."""
    bandwidth = len(train) ** (-1 / (train.shape[1] + 4))

    def log_density(squares: Floats, _start: int) -> Floats:
        exponents = -squares / (2 * bandwidth**2)
        top = exponents.max(axis=1)
        return np.asarray(top + np.log(np.exp(exponents - top[:, None]).sum(axis=1)))

    chunks = pairwise_distances_chunked(
        test, train, reduce_func=log_density, working_memory=64, squared=True
    )
    return np.concatenate(list(chunks))


def _neighbours(train: Floats, test: Floats) -> Floats:
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(train)), algorithm="brute")
    return -np.asarray(search.fit(train).kneighbors(test)[0].mean(axis=1))


ONE_CLASS_BASELINES: Mapping[str, Baseline] = {
    "IsolationForest": _one_class(_isolation_forest),
    "OneClassSVM": _one_class(_one_class_svm),
    "Gaussian": _one_class(_gaussian),
    "Parzen": _one_class(_parzen),
    "kNN": _one_class(_neighbours),
    "always unknown": always_unknown,
}
OPEN_SET_BASELINES: Mapping[str, Baseline] = {
    "nearest row": nearest_row,
    "logistic regression": logistic_regression,
    "always unknown": always_unknown,
}
