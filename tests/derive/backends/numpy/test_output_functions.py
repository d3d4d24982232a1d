"""The model at the head of a module, and the names that its pieces declare."""

import ast
import inspect
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import sympy as sp
from kernels_by_hand import kernel
from places import EXAMPLES

import resolvent
from resolvent.derive.backends.backend import Config
from resolvent.derive.backends.numpy import module as modules
from resolvent.derive.backends.numpy.linking import RUNTIME, linked
from resolvent.derive.backends.numpy.loading import load_module

x, y = sp.symbols("x y", positive=True)


def test_the_model_comes_first_with_a_function_for_each_output():
    text = modules.module_text(kernel([x, y], area=x * y, side=sp.sqrt(x), both=sp.exp(x * y)), guarded=True)
    places = [text.index(part) for part in ("def area(", "def side(", "def both(", "def evaluate(", RUNTIME)]
    assert places == sorted(places) and text.index("\ndef ") + 1 == places[0]
    module = load_module(text, "first")
    assert module.area(x=2, y=3) == 6 and module.side(x=9) == 3 and module.both(area=0) == 1


@pytest.mark.parametrize("name", ["max", "np", "Decimal", "partial", "evaluate", "lambda", "l", "one", "x"])
def test_an_output_whose_name_is_taken(name, tmp_path):
    outputs = {name: sp.exp(x) - sp.cos(x / 3), "twice": sp.sin(sp.exp(x) - sp.cos(x / 3))}
    path = tmp_path / "taken.py"
    path.write_text(modules.module_text(kernel([x], **outputs), guarded=True), encoding="utf-8")
    result = load_module(path.read_text(encoding="utf-8"), "taken").evaluate(x=[1e-40, 1.0])
    np.testing.assert_allclose(result.twice, [1e-40, np.sin(np.e - np.cos(1 / 3))], rtol=1e-13)
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", "-q", path], check=True)


def test_a_mean_is_taken_once_and_only_if_it_is_wanted(monkeypatch):
    mean = "E(tanh(x*z)^2, z)"
    outputs = {"a": f"1 + {mean}", "b": f"x*{mean}", "c": "x^2"}
    module = resolvent.derivation(
        {"parameters": {"x": "positive"}, "outputs": outputs}, check=False
    ).evaluator
    calls, take = [], module._means_1
    monkeypatch.setattr(module, "_means_1", lambda *given: calls.append(given) or take(*given))
    module.evaluate(x=[1.0, 2.0], outputs=["c"])
    assert not calls
    module.evaluate(x=[1.0, 2.0])
    assert len(calls) == 1


def test_the_first_pass_takes_the_quick_forms_and_the_guard_those_written():
    written = kernel([x], f=sp.sin(x + 1) - sp.sin(1))
    quick = kernel([x], f=2 * sp.cos(1 + x / 2) * sp.sin(x / 2))
    module = load_module(
        modules.print_module(written, Config(guarded=True, reach=1e12, quick=quick)), "quick"
    )
    assert [*inspect.signature(module.f).parameters] == ["x"]
    np.testing.assert_allclose(module.f(1e-20), 1e-20 * np.cos(1), rtol=1e-15)
    np.testing.assert_allclose(module.evaluate(x=[1e-11, 1e-30]).f / [1e-11, 1e-30], np.cos(1), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "backend"),
    [
        ("ridge_by_hand", "numba"),
        ("marchenko_pastur", "numpy"),
        ("covariance", "numpy"),
        ("message_passing", "numpy"),
        ("correlation_map", "numpy"),
    ],
)
def test_the_pieces_declare_every_name_that_they_use(example, backend, monkeypatch):
    """A function of NumPy that went undeclared would lack its rule only at the points that need the guard."""
    undeclared = Counter()

    def checking(first, last, **options):
        pieces = [*first, *last]
        tree = ast.parse("\n".join(piece.text for piece in pieces))
        members = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        declared = {name for piece in pieces for name in piece.uses}
        undeclared.update({name for name in members if name.startswith("np.")} - declared)
        return linked(first, last, **options)

    if backend == "numba":
        pytest.importorskip("numba")
    monkeypatch.setattr(modules, "linked", checking)
    code = resolvent.derivation(EXAMPLES / f"{example}.toml", backend=backend, check=False).code
    assert not undeclared
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "-q", "-"]
    subprocess.run(command, input=code, encoding="utf-8", check=True)
