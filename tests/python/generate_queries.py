"""Runs the statements of some seeds, and prints a script for each fault."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from generator.run import run_seed
from generator.trial import PASSES, STATEMENTS_PER_SEED


def main():
    parser = argparse.ArgumentParser(prog="generate-queries", description=__doc__)
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--seeds", type=int, default=100, help=f"{STATEMENTS_PER_SEED} statements each"
    )
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--shrink", type=int, default=300, help="tries to make each fault smaller")
    options = parser.parse_args()
    seeds, total = range(options.first, options.first + options.seeds), Counter()
    with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
        for verdicts, reports in pool.map(partial(run_seed, options.bayou, options.shrink), seeds):
            total += verdicts
            print(*reports, sep="\n", end="\n" * bool(reports), flush=True)
    for name, count in total.most_common():
        print(f"{count:8}  {name}")
    return int(any(name not in PASSES for name in total))


if __name__ == "__main__":
    sys.exit(main())
