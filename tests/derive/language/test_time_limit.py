"""The time limit stops what would not stop, in the main thread and off it."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy as sp
from flint import ctx, fmpq_poly

import resolvent
from resolvent.derive.backends.balls.isolating import complex_roots
from resolvent.derive.language.errors import InputError, RootError, TimeLimitError
from resolvent.derive.language.time_limit import time_limit
from resolvent.derive.language.watching import CAN_WATCH, Child

watched = pytest.mark.skipif(not CAN_WATCH, reason="no process watches on this system")


def spin():
    for _ in range(10**10):
        pass


@pytest.fixture(params=["main thread", "worker"])
def run(request):
    if request.param == "main thread":
        yield lambda task: task()
    else:
        with ThreadPoolExecutor(1) as pool:
            yield lambda task: pool.submit(task).result()


def test_runaway_sympy_is_stopped(run):
    def task():
        with time_limit(0.05, "Expanding"):
            sp.expand(sum(sp.symbols("a:h")) ** 40)

    with pytest.raises(TimeLimitError, match=r"Expanding ran past the time limit of 0\.05 s"):
        run(task)


def test_a_swallowed_interruption_comes_again(run):
    def task():
        with time_limit(0.02, "Stubborn"):
            for _ in range(2):
                with contextlib.suppress(BaseException):
                    spin()

    with pytest.raises(TimeLimitError, match="Stubborn"):
        run(task)


def test_the_outer_limit_is_not_taken_for_the_inner(run):
    def task():
        with time_limit(0.05, "Outer"), contextlib.suppress(TimeLimitError), time_limit(100, "Inner"):
            spin()

    with pytest.raises(TimeLimitError, match="Outer"):
        run(task)


def test_the_outer_limit_survives_the_inner(run):
    def task():
        with time_limit(0.2, "Outer"):
            with contextlib.suppress(TimeLimitError), time_limit(0.01, "Inner"):
                spin()
            spin()

    with pytest.raises(TimeLimitError, match="Outer"):
        run(task)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no alarm on this system")
@pytest.mark.parametrize("seconds", [100, None, float("inf")])
def test_nothing_is_left_behind(seconds):
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(KeyError), time_limit(seconds, "Failing"):
        raise KeyError
    assert signal.getsignal(signal.SIGALRM) is handler
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_limit_must_be_positive(seconds):
    with pytest.raises(InputError, match="positive"):
        time_limit(seconds, "Nothing")


@watched
def test_a_call_that_hears_no_signal_is_ended(run):
    def deaf():
        with time_limit(0.05, "Summing"):
            return sum(range(10**18))

    with pytest.raises(TimeLimitError, match=r"Summing ran past the time limit of 0\.05 s"):
        run(lambda: Child(deaf).result())


@pytest.mark.slow
@watched
def test_a_quadrature_at_many_digits_is_ended(run):
    with pytest.raises(TimeLimitError, match="Computing 10000 digits ran past the time limit of 2 s"):
        run(lambda: resolvent.evaluate("E(tanh(z)^2,z)", digits=10_000, timeout=2))


@pytest.mark.slow
@watched
def test_the_command_is_ended_in_a_long_call():
    words = ["eval", "E(tanh(z)^2,z)", "--digits", "10000", "--timeout", "2", "--json"]
    done = subprocess.run([sys.executable, "-m", "resolvent", *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert "ran past the time limit of 2 s" in done.stdout


def test_the_checks_of_a_derivation_have_the_limit():
    with pytest.raises(TimeLimitError, match="The check"):
        resolvent.derivation("E(sin(t*s^2), s, law=marchenko_pastur(2))", t=10**6, timeout=2)


@watched
def test_a_child_that_dies_is_an_error():
    with pytest.raises(resolvent.ResolventError, match="ended with status 3"):
        Child(lambda: os._exit(3)).result()


@watched
def test_ctrl_c_during_a_fork_is_not_lost():
    presses = [signal.SIGINT]
    os.register_at_fork(after_in_parent=lambda: presses and signal.raise_signal(presses.pop()))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Child(int).result()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_roots_from_a_child_are_arbs_own():
    polynomial = fmpq_poly([-2, 0, 1]) ** 2 * fmpq_poly([3, 10**9, *[0] * 40, 1])
    with ctx.workprec(200):
        pairs = list(zip(complex_roots(polynomial), polynomial.complex_roots(), strict=True))
    for (root, count), (own, own_count) in pairs:
        assert root.contains(own)
        assert root.rel_accuracy_bits() >= 200
        assert (count, root.imag.is_zero()) == (own_count, own.imag.is_zero())


@pytest.mark.slow
@watched
def test_the_isolation_of_close_roots_is_ended(run):
    system = {"equations": ["m^60 = 2*(10^40*m - 1)^2"]}
    with pytest.raises(TimeLimitError):
        model = {"unknowns": {"m": "real"}, "system": system, "outputs": {"value": "m"}}
        run(lambda: resolvent.evaluate(model, digits=20, timeout=2))


def test_a_refusal_at_many_digits_keeps_its_kind():
    model = {"unknowns": {"m": "real"}, "system": {"equations": ["m^2 = 2"]}, "outputs": {"value": "m"}}
    with pytest.raises(RootError, match="two real roots"):
        resolvent.evaluate(model, digits=1000)
