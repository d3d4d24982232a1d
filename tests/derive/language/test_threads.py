"""The precisions of flint and mpmath are the caller's before and after a call, and do not matter in it."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import pytest
import sympy as sp
from flint import ctx
from mpmath import mp

import resolvent
from resolvent.derive.language import precision
from resolvent.derive.language.errors import TimeLimitError


@pytest.fixture(params=[7, 977])
def callers(request):
    """Threads switch often, from a precision of the caller's that must come back."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ctx.workprec(request.param), mp.workprec(request.param + 1):
        yield
        after = ctx.prec, mp.prec
    sys.setswitchinterval(interval)
    assert after == (request.param, request.param + 1)


def test_calls_at_once_keep_their_digits(callers):
    def job(digits):
        model = {"unknowns": {"m": "positive"}, "system": {"equations": ["m = exp(-m)"]}}
        return resolvent.evaluate({**model, "outputs": {"value": "m"}}, digits=digits)["value"]

    wanted = [15, 250, 30, 700, 60, 120] * 2
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(job, wanted))
    with mp.workdps(720):
        for digits, value in zip(wanted, found, strict=True):
            assert abs(value - mp.lambertw(1)) < mp.mpf(10) ** -digits


def test_every_kind_of_call_at_once(callers):
    z = sp.Symbol("z")
    jobs = [
        lambda: resolvent.evaluate("x - tanh(x)", x=1e-9)["value"] == pytest.approx(1e-27 / 3, 1e-13, 0),
        lambda: resolvent.verify("E(z^2*relu(z), z) = sqrt(2/pi)").passed,
        lambda: resolvent.derivation("log(1 + x^2)").passed,
        lambda: resolvent.compare(lambda x: x * x, "x^2", points=10).passed,
        lambda: resolvent.E("cos(z)", z).doit() == sp.exp(-sp.S.Half),
        lambda: bool(resolvent.expression("expm1(1/10^5)") > 0),
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(lambda job: job(), jobs)) == [True] * len(jobs)


def test_errors_and_time_limits_leave_the_precisions(callers):
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(resolvent.evaluate, "E(tanh(z)*sin(9*z^3), z)", digits=300, timeout=0.3)
        pole = pool.submit(resolvent.evaluate, "1/x", x=0, digits=30)
    assert isinstance(slow.exception(), TimeLimitError)
    assert isinstance(pole.exception(), resolvent.InputError)


def test_each_function_of_the_api_takes_its_turn_and_can_go_to_another_process(monkeypatch):
    functions = [x for name in resolvent.__all__ if not isinstance(x := getattr(resolvent, name), type)]
    assert len(functions) >= 12 and set(resolvent.__all__) <= set(dir(resolvent))
    for function in functions:
        assert pickle.loads(pickle.dumps(function)) is function
        monkeypatch.setattr(precision, "_turn", turn := MagicMock())
        with pytest.raises(TypeError):
            function()
        assert turn.__enter__.called, function
