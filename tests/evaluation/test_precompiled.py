"""The shortcut of `eval` gives what the whole route gives, or declines."""

import subprocess
import sys

import pytest

import resolvent
from resolvent.derive.models import ACTIVATIONS
from resolvent.evaluation.precompiled import shortcut

NETWORK = "beta1=2 gamma0=1/3 noise_var=1e-3"
DESCENT = "distance2=1 noise_var=.5"


def given(words):
    return dict(word.split("=") for word in words.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("two-layer", NETWORK),
        *(("two-layer", f"{NETWORK} activation={a} alpha=3 sigma_x=0.1 alpha2=5") for a in ACTIVATIONS),
        ("log-determinant", "t=-0.3+1e-2j s1=0 s2=-0.1 xi=1 nu=0 beta1=2 gamma0=3"),
        ("log-determinant", "t=2J s1=0 s2=−1/3 xi=(1) nu=0 beta1=2E0 gamma0=1.5/2"),
        ("least-squares", f"{DESCENT} gamma=2 step=0.1 steps=1_0"),
        ("least-squares", f"{DESCENT} gamma=1 step=0.1 steps=inf"),
    ],
)
def test_it_agrees_with_the_derivation(name, words):
    quick, whole = shortcut(name, given(words)), resolvent.evaluate(name, given(words))
    assert list(quick) == list(whole)
    assert dict(quick) == pytest.approx(dict(whole), rel=1e-13, abs=0)
    assert list(quick.table(True)[0].items()) == list(whole.table(True)[0].items())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("two-layer", "beta1=2"),
        ("two-layer", f"{NETWORK} xi=1"),
        ("two-layer", f"{NETWORK} typo=1"),
        ("two-layer", f"{NETWORK} alpha=-1"),
        ("two-layer", f"{NETWORK} alpha=1j"),
        *(
            ("two-layer", f"{NETWORK} alpha={x}")
            for x in ("1,2", "[1]", "1/0", "1e999", "1e999j", "1+1", "pi")
        ),
        ("two-layer", "beta1=2 gamma0=3 noise_var=1e-400"),
        ("two-layer", f"{NETWORK} activation=x^3"),
        ("least-squares", f"{DESCENT} gamma=2 step=0.1 steps=10 activation=tanh"),
        ("least-squares", f"{DESCENT} gamma=4 step=2/9 steps=10"),
        ("least-squares", f"{DESCENT} gamma=4 step=0.1 steps=3.0000000000000000001"),
    ],
)
def test_it_declines_the_rest(name, words):
    assert shortcut(name, given(words)) is None


def test_it_loads_no_sympy():
    words = ["eval", "two-layer", *NETWORK.split()]
    script = f"import sys, resolvent.cli.main as c; assert not c.main({words}) and 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
