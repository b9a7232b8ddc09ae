"""Runs one seed on a server of its own."""

import tempfile
from collections import Counter

from servers import serving

from .trial import PASSES, STATEMENTS_PER_SEED, Trial, has_low_memory

LOW_MEMORY = "2MB"


def run_seed(binary, most_tries, seed):
    """How many statements got each verdict, and a report of each fault."""
    verdicts, reports = Counter(), []
    limit = ["--memory-limit", LOW_MEMORY] * has_low_memory(seed)
    with (
        tempfile.TemporaryDirectory() as warehouse,
        serving(binary, warehouse, *limit) as url,
        Trial(seed, url) as trial,
    ):
        for number in range(STATEMENTS_PER_SEED):
            tree, tested = trial.draw(number)
            verdict = trial.judge(trial.pair(tree), tested)
            verdicts[verdict.name] += 1
            if verdict.name not in PASSES:
                note = f"-- With --memory-limit {LOW_MEMORY}\n" * bool(limit)
                reports.append(note + trial.report(number, verdict, most_tries))
    return verdicts, reports
