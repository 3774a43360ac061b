"""Time converted forests and boosters beside their own libraries, and run their exports.

Usage: python examples/benchmarks/scores.py [ENGINE ...]

An engine is sqlite, duckdb, spark or a database URL.
"""

import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from threadpoolctl import threadpool_limits

import rulebox

ROWS, TRAINING_ROWS, FEATURES, TREES = 100_000, 20_000, 20, 300


def seconds(work: Callable[[Any], object], X: Any) -> float:
    """The least processor time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work(X)
        times.append(time.process_time() - start)
    return min(times)


def regressors() -> Iterator[Any]:
    yield ensemble.HistGradientBoostingRegressor(max_iter=TREES, early_stopping=False)
    yield ensemble.RandomForestRegressor(TREES, max_depth=8, max_samples=0.05, random_state=0)
    if find_spec("lightgbm"):
        from lightgbm import LGBMRegressor

        yield LGBMRegressor(n_estimators=TREES, n_jobs=1, verbose=-1)
    if find_spec("xgboost"):
        from xgboost import XGBRegressor

        yield XGBRegressor(n_estimators=TREES, n_jobs=1)


def fitted_models() -> Iterator[tuple[Any, Any]]:
    """Each model, with rows to run it on."""
    X, y = make_classification(ROWS, FEATURES, n_informative=10, flip_y=0.05, random_state=0)
    booster = ensemble.HistGradientBoostingClassifier(max_iter=TREES, early_stopping=False)
    for model in (ensemble.IsolationForest(random_state=0), booster):
        yield model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), X
    X, y = make_friedman1(ROWS, FEATURES, noise=1, random_state=0)
    for model in regressors():
        yield model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), X


def main(engines: list[str]) -> None:
    for model, X in fitted_models():
        rules = rulebox.to_rules(model)
        ratio = seconds(rules.predict, X) / seconds(model.predict, X)
        print(f"{type(model).__name__}, {rules.leaves:,} leaves")
        print(f"predict takes {ratio:.2f} times as long as its library's", flush=True)
        for engine in engines:
            target = {"db": engine} if "://" in engine else {"engines": [engine]}
            start = time.perf_counter()
            print(rulebox.verify_exports(model, X[-200:], **target))
            print(f"That took {time.perf_counter() - start:.0f} s.\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
