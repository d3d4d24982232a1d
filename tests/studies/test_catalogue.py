"""The records of the papers lead somewhere, and their names are never read as formulas."""

import subprocess
import sys

import pytest

import resolvent
from resolvent.derive.models import BUILT_IN
from resolvent.studies import catalogue
from resolvent.studies.experiment import Experiment

HINTS = {
    "kuzborskij": "Run: resolvent verify kuzborskij",
    "van-trees": "Run: resolvent simulate van-trees",
    "two-layers": "Did you mean two-layer",
    "kuzborski": "Did you mean kuzborskij",
}


def test_every_part_of_a_record_exists():
    papers = catalogue.PAPERS.values()
    assert len(catalogue.EXPERIMENTS) == sum(len(paper.experiments) for paper in papers) >= 13
    assert all(isinstance(catalogue.experiment(name), Experiment) for name in catalogue.EXPERIMENTS)
    assert all(callable(paper.part("audit:audit")) for paper in papers)
    assert {model for paper in papers for model in paper.checks} == set(BUILT_IN)
    assert all(callable(check) for model in BUILT_IN for check in catalogue.extra_checks(model))


def test_the_records_load_no_sympy():
    script = "import sys, resolvent.studies.catalogue; assert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", HINTS)
@pytest.mark.parametrize("function", ["load", "evaluate", "spectrum", "derivation", "compare"])
def test_a_function_refuses_a_name_that_is_no_model(function, name):
    with pytest.raises(resolvent.InputError, match=HINTS[name]):
        getattr(resolvent, function)(*([abs, name] if function == "compare" else [name]))


@pytest.mark.parametrize("words", [["eval"], ["derive"], ["verify"], ["plot", "--out", "a.png"]])
def test_a_command_refuses_a_misspelt_name(cli, words):
    run = cli(*words, "two-layers")
    assert run.status == 2 and HINTS["two-layers"] in run.err


def test_a_plain_name_stays_a_parameter():
    assert resolvent.evaluate("sgd", sgd=2)["value"] == 2
