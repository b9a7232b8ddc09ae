"""A few seeds of the query generator, and its shrinking."""

import pytest
from generator.choices import shrink
from generator.run import run_seed
from generator.trial import STATEMENTS_PER_SEED, Trial


@pytest.mark.parametrize("seed", range(4))
def test_generated_statements_give_the_judges_rows(binary, seed):
    verdicts, reports = run_seed(binary, 100, seed)
    assert not reports, "\n".join(reports)
    assert verdicts["agreed"] > 0.9 * STATEMENTS_PER_SEED, verdicts


def test_a_statement_shrinks_to_one_that_is_small_and_still_runs(server):
    with Trial(1, server) as trial:
        trees = [trial.draw(number)[0] for number in range(STATEMENTS_PER_SEED)]

        def text(tree):
            return trial.pair(tree)[0].text

        def fails(tree):
            return "FULL JOIN" in text(tree)

        longest = max(filter(fails, trees), key=lambda tree: len(text(tree)))
        small = shrink(longest, lambda tree: trial.written(False, given=tree)[1], fails, 5000)
        assert fails(small)
        assert len(text(small)) < 300 < len(text(longest))
        assert trial.judge(trial.pair(small), trial.draw(0)[1]).name == "agreed"
