"""The expression reader, against expressions built directly in SymPy and against Python's own arithmetic."""

import ast
import operator
from fractions import Fraction

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from resolvent.derive.language.domains import NAMED_DOMAINS
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import relu
from resolvent.derive.language.laws import MarchenkoPastur
from resolvent.derive.language.operators import Total
from resolvent.derive.language.records import BY_NAME, FUNCTIONS
from resolvent.reading import syntax
from resolvent.reading.files import one_liner
from resolvent.reading.latex import read_latex

x, y, z = sp.symbols("x y z", real=True)
R = sp.Rational


def read(source, **assume):
    return one_liner(source, assume).outputs["value"]


def real(name):
    return sp.Symbol(name, real=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1 + 1e-30", R(1, 10) + R(1, 10**30)),
        ("1_000 + .5 + 2.", R(2005, 2)),
        ("-x^2", -(x**2)),
        ("2^3**2", 512),
        ("2^-x*y", 2 ** (-x) * y),
        ("x/y/z", x / (y * z)),
        ("0.3+0.5j", R(3, 10) + sp.I / 2),
        ("x²\u00a0−\u202f3×y·z ÷ 2 + x⁻¹ + √2*π", x**2 - 3 * y * z / 2 + 1 / x + sp.sqrt(2) * sp.pi),
        ("lambda*σ + lambda_ + β₁", real("lambda") * real("σ") + real("lambda") + real("β1")),
        ("E*I + N/S + gamma", real("E") * real("I") + real("N") / real("S") + real("gamma")),
        ("step*sign", real("step") * real("sign")),
        ("log(8, 2) + max(x, y, 1)", 3 + sp.Max(x, y, 1)),
        ("leaky_relu(x, 1/3)", relu(x) - relu(-x) / 3),
        ("diff(x*y, x, 2, y)", Total(Total(Total(x * y, x), x), y)),
        ("E*E(z^2, z)", real("E") * Expectation(z**2, z)),
        ("E(1/(z + x), z, law=marchenko_pastur(y))", Expectation(1 / (z + x), z, MarchenkoPastur(y))),
    ],
)
def test_meaning(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize("name", [name for name, record in BY_NAME.items() if record.arity[0] == 1])
def test_every_function_is_read(name):
    assert read(f"{name}(x)") == FUNCTIONS[name](x)


def test_a_long_decimal_exponent_is_no_obstacle():
    assert float(read("24**0.623456789")) == pytest.approx(24**0.623456789, rel=1e-14)


OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def python_value(node):
    if isinstance(node, ast.Constant):
        return Fraction(node.value)
    if isinstance(node, ast.UnaryOp):
        return -python_value(node.operand)
    return OPERATORS.get(type(node.op), operator.pow)(python_value(node.left), python_value(node.right))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.recursive(
        st.sampled_from(["1", "2", "7", "3**2", "2**-3"]),
        lambda inner: (
            st.builds("{}{}{}".format, inner, st.sampled_from("+-*/"), inner)
            | st.builds(str.format, st.sampled_from(["-{}", "({})", "({})**2"]), inner)
        ),
        max_leaves=10,
    )
)
def test_precedence_is_pythons(text):
    try:
        expected = python_value(ast.parse(text, mode="eval").body)
    except ZeroDivisionError:
        with pytest.raises(InputError, match="division by zero"):
            read(text)
    else:
        assert read(text) == R(expected)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"x90+-*/^()[],=<.²$@E", "1j", "diff(", "E(", "max(", "log(", "inf"]), max_size=9
    )
)
def test_any_text_is_read_or_refused(pieces):
    try:
        assert isinstance(read("".join(pieces)), sp.Expr)
    except InputError as error:
        assert "\n" not in str(error)


def test_a_bound_variable_is_not_its_declared_namesake():
    outer = read("z*E(z*E(z^2, z), z)").coeff(z)
    (inner,) = outer.integrand.atoms(Expectation)
    (u,), (w,) = outer.variables, inner.variables
    assert len({u, w, z}) == 3
    assert (outer.integrand, inner.integrand) == (u * inner, w**2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("2x", "operator is missing at character 2"),
        ("x + ", "at the end"),
        ("(x", r"expected '\)'"),
        ("digamma(x)", r"unknown function 'digamma'.* Write polygamma\(0, x\)"),
        ("gammaln(x)", r"Write loggamma\(x\)"),
        ("tahn(x)", "unknown function 'tahn' at character 1.*'tanh'"),
        ("x*x(2)", r"write x\*\("),
        ("__import__('os')", "unexpected"),
        ("x.real", r"unexpected '\.'"),
        ("sqrt(2, 0)", "takes 1 argument"),
        ("max(1j, 2)", "complex argument of max"),
        ("1/0", "division by zero"),
        ("0*(1/(x - x))", "division by zero"),
        ("1/log(0)", "undefined"),
        ("exp(x < 1)", "not a comparison"),
        ("diff(x, 2)", "diff needs"),
        ("diff(x, x, 10**9)", "order above"),
        ("E(x, 2)", "distinct names"),
        ("E(x, x, law=cauchy(1))", "unknown law"),
        ("X.T @ X", "between scalars"),
        ("tr(X)", "expected a matrix"),
        (r"$\sum x$", "cannot read"),
        ("9**9**9", "exponent beyond"),
        ("(9*x)**99999", "exact number"),
        ("2**(10**9 - x)*2**x", "exact number"),
        ("exp(10**9*log(9))", "exponent beyond"),
        ("exp(exp(exp(exp(9))))", "beyond 1e"),
        ("exp(" * 6 + "x" + ")" * 6, "tower"),
        ("sqrt(1 + 2*" * 30 + "3" + ")" * 30, "a constant of more than"),
        ("sigmoid(" * 12 + "3" + ")" * 12, "a constant of more than"),
        ("x^999999*x^999999", "exponent beyond"),
        ("sqrt((1e999 + 7)^4 + 2)", "a root of"),
        ("1e999999999", "exponent beyond"),
        pytest.param("9" * 5000, "digits", id="long literal"),
        pytest.param("*".join(["1e1000"] * 2000), "exact number", id="long product"),
        pytest.param("(" * 500 + "x" + ")" * 500, "nesting", id="brackets"),
        pytest.param("-" * 5000 + "x", "nesting", id="signs"),
        pytest.param("x+" * 20000 + "x", "characters", id="long text"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_tree_covers_matrices_and_claims():
    tree = syntax.parse("tr(X.T @ X) ≤ f([1, 2], variance=1/n) = $a$", read_latex)
    trace, call, latex = tree.operands
    assert tree.operators == ("<=", "=")
    assert trace.operands[0].operators == ("@",)
    assert trace.operands[0].operands[0].kind == "transpose"
    assert (len(call.operands[0].operands), call.keywords[0][0], latex.name) == (2, "variance", "a")


def test_one_liner_parameters_in_order_of_appearance():
    model = one_liner("v*E(f(z + b), z) + a*pi", {"v": "positive", "f": "function"})
    assert [(p.name, str(p.domain)) for p in model.parameters] == [
        ("v", "positive"),
        ("b", "real"),
        ("a", "real"),
    ]
    assert model.functions == {"f": None}
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        one_liner("alpha", {"alpah": "positive"})


def test_sympy_objects_keep_their_meaning():
    v, plain = sp.Symbol("v", positive=True), sp.Symbol("x")
    model = one_liner(0.1 * v + sp.E * sp.Derivative(plain**3, plain, 2) + Expectation(z**2, z), {})
    assert model.outputs["value"] == v / 10 + sp.E * Total(Total(x**3, x), x) + Expectation(z**2, z)
    assert [p.domain for p in model.parameters] == [NAMED_DOMAINS["positive"], NAMED_DOMAINS["real"]]
    assert read(sp.Piecewise((x, x > 0), (0.5, True))) == sp.Piecewise((x, x > 0), (R(1, 2), True))
    assert read(sp.Heaviside(x)) == sp.Heaviside(x)
    with pytest.raises(InputError, match="besselj is not supported"):
        read(sp.besselj(0, x))
