"""Time a converted IsolationForest and booster beside scikit-learn, and run their exports.

Usage: python examples/benchmarks/scores.py [ENGINE ...]

An engine is sqlite, duckdb, spark or a database URL.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from threadpoolctl import threadpool_limits

import rulebox

ROWS, TRAINING_ROWS, FEATURES = 100_000, 20_000, 20


def seconds(work: Callable[[Any], object], X: Any) -> float:
    """The least processor time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work(X)
        times.append(time.process_time() - start)
    return min(times)


def main(engines: list[str]) -> None:
    X, y = make_classification(ROWS, FEATURES, n_informative=10, flip_y=0.05, random_state=0)
    booster = HistGradientBoostingClassifier(max_iter=300, early_stopping=False, random_state=0)
    for model in (IsolationForest(random_state=0), booster):
        rules = rulebox.to_rules(model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]))
        ratio = seconds(rules.predict, X) / seconds(model.predict, X)
        print(f"{type(model).__name__}, {rules.scoring.leaves:,} leaves")
        print(f"predict takes {ratio:.2f} times as long as scikit-learn's", flush=True)
        for engine in engines:
            target = {"db": engine} if "://" in engine else {"engines": [engine]}
            start = time.perf_counter()
            print(rulebox.verify_exports(model, X[-200:], **target))
            print(f"That took {time.perf_counter() - start:.0f} s.\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
