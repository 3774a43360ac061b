"""Fuzz our own readers for a bounded time. Damage must end in a clear error or in rules that work.

    python -m tests.fuzz --seconds 600                 # every reader in turn
    python -m tests.fuzz lightgbm_text --replay 1234   # one finding again, with its traceback

A seed stands for one case only with the same libraries, so keep a finding as a test of its own.
"""

import argparse
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from rulebox.rules import InputError
from tests.fuzz.readers import READERS, check_they_work

SECONDS_FOR_A_CASE = 20
MOST_MEMORY = 3 * 2**30


class Stalled(BaseException):
    """Not an Exception, which a reader might catch."""


def stall(*_):
    raise Stalled


def outcome(name, seed, path):
    rng = random.Random(seed)
    with warnings.catch_warnings():
        # A command would print numpy's warnings to the user.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", category=RuntimeWarning, module="rulebox|numpy")
        try:
            check_they_work(READERS[name](rng, path), rng)
        except InputError:
            return "refused"
    return "opened"


def fuzz(names, seed, seconds, path):
    """Gives each reader an equal share of processor time, and prints each distinct finding once."""
    counts, spent, seen = {name: Counter() for name in names}, Counter(), set()
    signal.signal(signal.SIGPROF, stall)
    while spent.total() < seconds:
        name, start = min(names, key=spent.__getitem__), time.process_time()
        case = seed + counts[name].total()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_CASE)
        try:
            counts[name][outcome(name, case, path)] += 1
        except (Exception, Stalled) as error:
            counts[name]["failed"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            last = [each for each in frames if "site-packages" not in each.filename][-1]
            if (place := f"{type(error).__name__} at {last.filename}:{last.lineno}") not in seen:
                seen.add(place)
                print(f"{name} --replay {case}: {place}: {str(error)[:100]!r}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent[name] += time.process_time() - start
    for name, count in counts.items():
        print(f"{name}: {count.total():,} cases, {dict(count)}")
    return len(seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("readers", nargs="*", metavar="READER", help=", ".join(READERS))
    parser.add_argument("--seconds", type=float, default=60, help="of processor time, in all")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    names = options.readers or list(READERS)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        if options.replay is not None:
            print(outcome(names[0], options.replay, path))
        elif fuzz(names, options.seed, options.seconds, path):
            sys.exit(1)


if __name__ == "__main__":
    main()
