"""What a caller of a generated module sees: `evaluate`, `Result` and the tests of the domain."""

import sympy as sp

from resolvent.derive.backends.numpy.defaults import (
    has_computed_default,
    print_defaults,
    switches,
)
from resolvent.derive.backends.numpy.layout import bracketed, docstring
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stages import is_complex
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import is_real_valued
from resolvent.derive.language.validity import Condition


def within_rounding(condition: Condition) -> sp.Basic:
    """The test in float64, where 0.1 + 0.2 + 0.7 is not 1 and a singular covariance is not quite singular."""
    margin = condition.margin
    if condition.relation in (sp.Gt, sp.Ne) or not margin.is_Add:
        return condition.formula
    slack = sp.Add(*map(sp.Abs, margin.args)) / 2**51
    return sp.Ge(margin if condition.relation is sp.Ge else -sp.Abs(margin), -slack, evaluate=False)


def keyword_of(parameter: Parameter, kernel: Kernel) -> str:
    return python_name(parameter.name, {other.name for other in kernel.parameters})


def requirements_of(kernel: Kernel) -> dict[str, sp.Basic]:
    """The tests of the domain, in plain symbols, each under a sentence that states it."""
    parameters, of_laws = kernel.parameters, {c.formula: c for c in kernel.conditions}
    # Symbols that know their domain would turn each test into True.
    plain = {parameter.symbol: sp.Symbol(parameter.name) for parameter in parameters}

    def test(relation: sp.Basic) -> sp.Basic:
        if not relation.is_Relational:
            return relation.func(*map(test, relation.args)) if relation.args else relation
        return relation.func(*(unfold(reduce_expectations(side)).xreplace(plain) for side in relation.args))

    tests: dict[str, sp.Basic] = {}
    for parameter in parameters:
        x, domain = plain[parameter.symbol], parameter.domain
        if domain.is_complex:
            parts = [sp.Abs(x) < sp.oo, *domain.bounds(x)]
        else:
            low, high = domain.low.xreplace(plain), domain.high.xreplace(plain)
            parts = [
                (sp.Ge if domain.low_closed else sp.Gt)(x, low),
                (sp.Le if domain.high_closed else sp.Lt)(x, high),
            ]
            parts += [sp.Eq(sp.floor(x), x)] if domain.kind == "integer" else []
        tests[f"{keyword_of(parameter, kernel)} must be {'in ' * (str(domain)[0] in '([')}{domain}"] = sp.And(
            *parts
        )
        for relation in parameter.given:
            law = of_laws.get(relation)
            sentence = law.breach if law else f"{text(relation)} must hold"
            tests[sentence] = tests.get(sentence, sp.true) & test(within_rounding(law) if law else relation)
    return tests


def literal(sentence: str) -> str:
    return '"' + sentence.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def default_literal(parameter: Parameter) -> str:
    """The default as Python, or nothing if it has none or it is computed."""
    if parameter.default is None or has_computed_default(parameter):
        return ""
    if parameter.default.is_infinite:
        return "np.inf" if parameter.default > 0 else "-np.inf"
    number = complex(parameter.default)
    return f"{number.real!r}" + f" + {number.imag!r}j" * bool(number.imag)


def default_of(parameter: Parameter, use: Uses) -> str:
    """What follows the parameter's type in the signature."""
    if has_computed_default(parameter):
        return " | None = None"
    if parameter.default is not None and parameter.default.is_infinite:
        use("np.inf")
    return "" if parameter.default is None else f" = {default_literal(parameter)}"


def print_own_names(kernel: Kernel, use: Uses) -> list[str]:
    """The lines that let `evaluate` take a name such as lambda too, if the author has one."""
    own = {p.name: keyword_of(p, kernel) for p in kernel.parameters if p.name not in ("outputs", "on_error")}
    own |= {v.name: python_name(v.name, own) for v in kernel.vectors if v.name not in ("outputs", "on_error")}
    renamed = [f"{literal(name)}: {literal(keyword)}" for name, keyword in own.items() if name != keyword]
    return bracketed(f"evaluate = {use('_with_own_names')}(evaluate, {{", renamed, "})", 0) if renamed else []


def print_interface(
    kernel: Kernel, requirements: dict[str, sp.Basic], is_compiled: bool, in_floats: bool
) -> list[Source]:
    """`Result` and `evaluate`. The author's names can shadow builtins, so their bodies use none."""
    has_complex, use = is_complex(kernel), Uses()
    kinds = {
        python_name(name, kernel.outputs): "complex" if has_complex and not is_real_valued(value) else "float"
        for name, value in kernel.outputs.items()
    }
    arrays = {"complex": "_Complexes", "float": "_Reals"}
    fields = [f"    {name}: {use(arrays[kind])}" for name, kind in kinds.items()]
    summary = '    """Each output and the status: arrays, or scalars if every parameter was one."""'
    keys = {
        field if name == "status" else name: field for name, field in zip(kernel.outputs, kinds, strict=True)
    }
    # The status of a sweep with no failure is one string, seen from every point, which no frame could edit.
    entries = [
        *(f"{literal(key)}: self.{field}" for key, field in keys.items()),
        f'"status": {use("copy")}(self.status)',
    ]
    result = [
        f"@{use('dataclass')}(frozen=True)",
        "class Result:",
        summary,
        "",
        *fields,
        f"    status: {use('Any')}",
        "",
        "    def as_dict(self) -> dict[str, Any]:",
        '        """The fields under the author\'s names, as `pandas.DataFrame` takes them."""',
        *bracketed("return {", entries, "}", 8),
    ]
    signature = [
        f"{keyword_of(p, kernel)}: {use('ArrayLike')}{default_of(p, use)}" for p in kernel.parameters
    ]
    vectors = {
        vector: python_name(vector.name, [p.name for p in kernel.parameters]) for vector in kernel.vectors
    }
    signature += [f"{keyword}: {use('ArrayLike')}" for keyword in vectors.values()]
    signature += [
        f"outputs: {use('Iterable')}[str] | None = None",
        f'on_error: {use("Literal")}["raise", "nan"] = "raise"',
    ]
    hidden = [*switches(kernel).values()]
    names = [*(keyword_of(parameter, kernel) for parameter in kernel.parameters), *(p.name for p in hidden)]
    causes = (
        " or undefined" if in_floats else ", no_convergence, several_roots, no_limit, undefined or inaccurate"
    )
    doc = [
        "The outputs at each point of the broadcast parameters.",
        "A point outside the domain, or one without an answer, raises ValueError. With on_error='nan' it "
        f"gives NaN instead, and `status` names the cause: outside_domain{causes}.",
        "If `outputs` names some, only those are computed, and the others are NaN.",
    ]
    defaults, defaulting = print_defaults(kernel, use)
    run = [] if in_floats else ["_RUN" if is_compiled else use("_in_numpy")]
    body = [
        *defaulting,
        *bracketed(
            f"_arrays = {use('_evaluate_in_floats' if in_floats else '_evaluate')}(",
            ["_SIGNATURE", *run, names, "outputs", "on_error"],
            ")",
            8 if vectors else 4,
        ),
    ]
    if vectors:
        held = [
            f'{literal(v.name)}: {use("_vector")}({literal(x)}, {x}, "{v.sign}")'
            for v, x in vectors.items()
            if not isinstance(v, CovarianceValue)
        ]
        sizes = sp.sift((v for v in vectors if isinstance(v, CovarianceValue)), lambda v: v.size)
        for group in sizes.values():
            pairs = ", ".join(f"{literal(v.name)}: {vectors[v]}" for v in group)
            held.append(f"**{use('_covariances')}({{{pairs}}})")
        opening = [*bracketed("_vectors = {", held, "}"), f"    with {use('_holding')}(_vectors):"]
        body = [*opening, *(f"    {line}" for line in defaulting), *body[len(defaulting) :]]
        kind = "of these" if sizes else "vector"
        doc.append(f"Every point sees the whole of each {kind}: {', '.join(vectors.values())}.")
    evaluate = [
        *bracketed("def evaluate(", ["*", *signature], ") -> Result:", 0),
        *docstring(doc, 4),
        *body,
        "    return _result(_arrays)",
    ]
    plain = [sp.Symbol(parameter.name) for parameter in (*kernel.parameters, *hidden)]
    conditions = Printer().function("_conditions", plain, list(requirements.values()))
    outputs = [f"{literal(name)}: {kind}" for name, kind in kinds.items()]
    dtypes = [
        f"{literal(n)}: {'complex' if p.domain.is_complex else 'float'}"
        for n, p in zip(names, (*kernel.parameters, *hidden), strict=True)
    ]
    described = [
        f"_SIGNATURE = {use('_Signature')}(",
        *bracketed("parameters={", dtypes, "},"),
        *bracketed("requirements=[", [*map(literal, requirements)], "],"),
        *bracketed("outputs={", outputs, "},"),
        "    conditions=_conditions,",
        f"    compute={'_outputs' if in_floats else '_compute'},",
        ")",
        *print_own_names(kernel, use),
    ]
    packed = "def _result(arrays: list[Value]) -> Result:\n    return Result(*arrays)"
    return [
        use.source(*result),
        use.source(*evaluate),
        use.source(packed),
        *defaults,
        conditions,
        use.source(*described),
    ]
