from pathlib import Path


def test_ibis_gives_the_answers_that_it_gives_on_duckdb(run):
    assert run(Path(__file__).with_name("ibis_job.py")) == "ibis ok\n"
