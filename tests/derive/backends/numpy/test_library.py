"""A module carries the runtime that it can reach, all of it and no more."""

from collections import Counter
from typing import get_type_hints

import numpy as np
import pytest
import sympy as sp
from flint import acb, ctx
from numpy.typing import NDArray

import resolvent
from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.backends.numpy.library import _runtime, public_names, runtime_namespace, support
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import functions, records
from resolvent.derive.language.domains import NAMED_DOMAINS
from resolvent.derive.language.model import Parameter

RECORDS = list(records.BY_CLASS.values())


def carried(*names, **options):
    return "\n".join(support(names, **options)[1])


def test_no_name_is_defined_twice_in_the_namespace_that_the_runtime_shares():
    definitions, imports = _runtime()
    counts = Counter([*imports, *(name for definition in definitions for name in definition.names)])
    assert counts["_newton"] == counts["_SETTLED"] == counts["np"] == 1
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_imported_runtime_has_the_names_of_the_one_that_is_read():
    definitions, imports = _runtime()
    names = set(imports).union(*(definition.names for definition in definitions))
    assert set(runtime_namespace()) <= names
    assert public_names() == {name for name in names if not name.startswith("_")}


def test_a_table_holds_only_the_functions_that_are_named():
    text = carried("_Tracked", "np.sqrt")
    assert '"sqrt": ' in text and '"arccosh": ' not in text and "_ARC" not in text
    assert '"arccosh": ' in carried("_Tracked", "np.arccosh")


def test_a_function_is_found_under_another_name():
    assert '"conjugate": ' not in carried("_Interval")
    assert '"conjugate": ' in carried("_Interval", "np.conj")
    assert '"log1p": ' in carried("_log1p")


def test_a_real_module_has_no_complex_decimals():
    real = carried("_guarded", "np.sqrt", "_erf", complex_valued=False)
    assert "_decimal_erf" in real
    for name in ("_complex_divide", "_complex_sqrt", "_complex_erf", "_integer_power", "_left_of"):
        assert name not in real
        assert name in carried("_guarded", "np.sqrt", "_erf", complex_valued=True)
        assert name in carried("_guarded", "np.sqrt", "_erf", "1j", complex_valued=False)


def test_a_field_is_carried_only_for_code_that_reads_it():
    assert "_crests" in carried("_Interval", "np.sin")
    assert "_crests" not in carried("_Tracked", "np.sin")


def test_a_dict_of_other_things_stays_whole():
    assert '"several_roots": ' in carried("_STATUS")


@pytest.mark.parametrize(
    ("domain", "array"), [("real", NDArray[np.float64] | float), ("complex", NDArray[np.inexact] | complex)]
)
def test_the_model_has_real_types(domain, array):
    x = sp.Symbol("x", **{domain: True})
    kernel = Kernel("one", "", (Parameter(x, NAMED_DOMAINS[domain]),), (), {"f": sp.exp(x)})
    assert get_type_hints(load_module(module_text(kernel), "one").f) == {"x": array, "return": array}


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["real", "complex"])
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.names[0])
def test_every_function_answers_from_decimals(record, domain, monkeypatch):
    """The terms y and z cancel, and take with them more digits than any float has."""
    own = "real" if record.takes_only_reals else domain
    x, y, z = sp.Symbol("x", **{own: True}), sp.Symbol("y", real=True), sp.Symbol("z", **{domain: True})
    point = (1.25 if record.names[0] == "acosh" else 0.25) + (0.5j if own == "complex" else 0)
    call = functions.unfold(record.build(*[sp.Integer(5), x / 3][2 - record.arity[0] :], evaluate=False))
    parameters = tuple(Parameter(s, NAMED_DOMAINS[d]) for s, d in ((x, own), (y, "real"), (z, domain)))
    hidden = (call + y) * (1 + 1 / y**2) - z
    module = load_module(module_text(Kernel("one", "", parameters, (), {"f": hidden}), guarded=True), "one")
    digits, in_decimals = [], module._in_decimals
    monkeypatch.setattr(module, "_in_decimals", lambda *a: digits.append(a[2]) or in_decimals(*a))
    with ctx.workprec(400):
        expected = complex(compile_balls([hidden], [x, y, z])([acb(3 * point), acb(1e50), acb(1e50)])[0])
    found = module.evaluate(x=3 * point, y=1e50, z=1e50).f
    assert digits
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-300, equal_nan=False)


@pytest.mark.slow
def test_a_real_mean_finds_its_complex_poles_in_decimals():
    assume = {"a": "positive"}
    mean = "E(tanh(z)**2/(1 + (z - a)**2), z)"
    made = resolvent.derivation(f"({mean} + y)*(1 + 1/y**2) - w", assume=assume, check=False)
    assert "_complex_divide" in made.code
    expected = float(resolvent.evaluate(mean, a=0.5, assume=assume, digits=20)["value"])
    np.testing.assert_allclose(made.evaluator.evaluate(a=0.5, y=1e30, w=1e30).value, expected, rtol=1e-13)
