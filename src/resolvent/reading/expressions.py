"""A syntax tree to a scalar SymPy expression."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import Size
from resolvent.derive.language.model import Equation
from resolvent.derive.language.operators import Total
from resolvent.derive.language.records import BY_LATEX, BY_NAME, FUNCTIONS
from resolvent.reading import binders, growth, limits, matrices, matrix_operators, syntax
from resolvent.reading.ambiguities import refuse_hidden_variable
from resolvent.reading.asymptotics import read_asymptotic
from resolvent.reading.latex import declaring
from resolvent.reading.laws import read_law
from resolvent.reading.names import fresh_name, suggestion
from resolvent.reading.objects import Applied, Constant, tree_of
from resolvent.reading.scope import Scope

CONSTANTS = {"pi": sp.pi, "π": sp.pi}
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "!=": sp.Ne}
_IMAGINARY = "The imaginary unit is 1j."
_ADVICE = {"e": "Write exp(1) for Euler's number.", "i": _IMAGINARY, "j": _IMAGINARY, "I": _IMAGINARY}
# Other libraries' names for functions, where the closest spelling here is a different function.
_WRITTEN_AS = {
    "digamma": "Write polygamma(0, x).",
    "psi": "For the digamma function write polygamma(0, x).",
    "trigamma": "Write polygamma(1, x).",
    "lgamma": "Write loggamma(x).",
    "gammaln": "Write loggamma(x).",
    "eye": "Write I(n).",
    "ones": "The column of ones is diag(I(n)).",
    "outer": "For two columns write u @ v.T.",
    "dot": "For two columns write u.T @ v.",
    "transpose": "Write A.T.",
    "rank": "The rank of A is tr(pinv(A) @ A).",
    "grad": "Write diff(f, X).",
    "Var": "Write E(f^2, X) - E(f, X)^2.",
}


def read_expression(source: object, scope: Scope) -> sp.Expr:
    """Read text, a number or a SymPy expression."""
    return scalar(tree_of(source), scope)


def substituted(expression: sp.Expr, values: Mapping[str, sp.Expr]) -> sp.Expr:
    """Substitution by name, within the limits on the size of numbers."""
    if not expression.free_symbols:
        return expression
    symbols = {symbol.name: symbol for symbol in expression.free_symbols}
    scope = Scope({**symbols, **values}, admits_infinity=True)
    return unfold(read_expression(expression, scope), primitives=True)


def equation(tree: syntax.Node, scope: Scope) -> Equation:
    """`a = b`, or an expression that is to vanish."""
    if not isinstance(tree, syntax.Comparison):
        return Equation(scalar(tree, scope), sp.S.Zero)
    if tree.operators != ("=",):
        raise tree.operands[-1].place.error("an equation has one = and no other comparison; found one")
    return Equation(*(scalar(side, scope) for side in tree.operands))


def conditions(tree: syntax.Node, scope: Scope) -> tuple[sp.Rel, ...]:
    """The links of a chain of inequalities, unevaluated."""
    if not isinstance(tree, syntax.Comparison) or "=" in tree.operators:
        raise tree.place.error("expected an inequality", "Compare with <, <=, >, >= or !=.")
    sides = [scalar(side, replace(scope, admits_infinity=True)) for side in tree.operands]
    if any(side.is_extended_real is False for side in sides) and set(tree.operators) != {"!="}:
        raise tree.place.error("an inequality between complex numbers", "Compare re, im or abs.")
    links = zip(tree.operators, sides, sides[1:], strict=False)
    return tuple(_RELATIONS[operator](left, right, evaluate=False) for operator, left, right in links)


def read_function(source: object, scope: Scope) -> sp.Lambda:
    """The value of a function parameter: a function's name, or an expression in x."""
    argument = "x"
    if isinstance(source, sp.Lambda):
        if len(source.variables) != 1:
            raise InputError("expected a function of one variable.")
        argument = "x#"
        source = source.expr.xreplace({source.variables[0]: sp.Symbol(argument)})
    elif callable(source) and not isinstance(source, sp.Basic):
        known = [name for name, function in FUNCTIONS.items() if function is source]
        if not known:
            raise InputError("a Python function cannot be derived. Give a name, or an expression in x.")
        source = known[0]
    with declaring([argument, *scope.names], ()):
        tree = tree_of(source)
    x = sp.Symbol(fresh_name("x", scope.names), real=True)
    if (
        isinstance(tree, syntax.Name)
        and tree.name in FUNCTIONS
        and tree.name not in {*BY_LATEX} & {*scope.values}
    ):
        if BY_NAME[tree.name].arity[0] > 1:
            raise InputError(f"{tree.name} takes several arguments. Give an expression in x.")
        return sp.Lambda(x, FUNCTIONS[tree.name](x))
    if isinstance(tree, syntax.Name) and tree.name not in (argument, *scope.values, *CONSTANTS):
        otherwise = "Give a name such as tanh, or an expression in x."
        advice = _WRITTEN_AS.get(tree.name) or suggestion(tree.name, FUNCTIONS, otherwise)
        raise InputError(f"unknown function {tree.name!r}. {advice}")
    inner = replace(scope.binding({argument: x}), functions=frozenset(), in_function=True)
    return sp.Lambda(x, scalar(tree, inner))


def law_reader(scope: Scope) -> Callable[[syntax.Node], sp.Basic]:
    """Reads the arguments of a law, which may be vectors."""
    return lambda part: binders.vector_of(part, scope) or scalar(part, scope)


def matrix_reader(scope: Scope) -> matrices.MatrixReader:
    return matrices.MatrixReader(scope, scalar, _derivative_variables)


def scalar(tree: syntax.Node, scope: Scope, advice: str = "") -> sp.Expr:
    """The scalar that a tree stands for. `advice` is for a matrix that stands in its place."""
    if matrices.is_matrix(tree, scope):
        return matrices.as_scalar(tree, matrix_reader(scope).value(tree), advice)
    scope.meanings[id(tree)] = value = _scalar(tree, scope)
    return value


def _scalar(tree: syntax.Node, scope: Scope) -> sp.Expr:
    match tree:
        case syntax.Number():
            value = sp.Rational(tree.value.numerator, tree.value.denominator)
            return _guarded(tree, lambda: value * sp.I if tree.imaginary else value)
        case Constant():
            return tree.value
        case syntax.Name():
            return _name(tree, scope)
        case syntax.Call():
            return _call(tree, scope)
        case syntax.Pasted():
            return _guarded(tree, lambda value: value, binders.read_pasted(tree, scope, scalar))
        case syntax.Indexed():
            return binders.read_entry(tree, scope, scalar)
        case syntax.List():
            raise tree.place.error("expected a scalar, not a list,", "Group with round brackets.")
        case syntax.Comparison():
            raise tree.place.error(f"expected an expression, not a comparison with {tree.operators[0]},")
        case syntax.Product() if "@" in tree.operators:
            for child in tree.children:  # A factor that cannot be read is the cause.
                is_turned = isinstance(child, syntax.Operation) and child.kind == "transpose"
                scalar(child.children[0] if is_turned else child, scope)
            advice = f"{matrices.undeclared(tree, scope)} Multiply scalars with *."
            raise tree.place.error("@ is between scalars", advice.strip())
        case syntax.Operation(kind="transpose"):
            scalar(tree.operands[0], scope)
            raise tree.place.error("a scalar is transposed", matrices.undeclared(tree, scope))
    operands = [scalar(child, scope) for child in tree.children]
    match tree:
        case syntax.Sum():
            signs = zip(("+", *tree.operators), operands, strict=True)
            return _guarded(tree, growth.add, [-term if sign == "-" else term for sign, term in signs])
        case syntax.Product():
            factors = [
                _guarded(child, growth.power, factor, sp.S.NegativeOne) if operator == "/" else factor
                for operator, factor, child in zip(
                    ("*", *tree.operators), operands, tree.operands, strict=True
                )
            ]
            return _guarded(tree, growth.multiply, factors)
        case syntax.Operation(kind="negate"):
            return -operands[0]
        case syntax.Operation(kind="root"):
            return _guarded(tree, growth.power, operands[0], sp.S.Half)
        case syntax.Operation(kind="power"):
            return _guarded(tree, growth.power, *operands)
        case Applied():
            return _guarded(tree, growth.apply, tree.function, operands)
    raise tree.place.error(f"there is no rule for reading {type(tree).__name__} as a scalar")


def _guarded(tree: syntax.Node, operation: Callable[..., sp.Expr], *arguments: object) -> sp.Expr:
    """Do one operation, and report a refusal at its place in the text."""
    try:
        result = operation(*arguments)
        growth.extent(result)
    except InputError as error:
        raise tree.place.error(f"found {error}".removesuffix("" if tree.place.text else ",")) from None
    except (ValueError, TypeError, ZeroDivisionError):
        # SymPy's ways of refusing max(1j, 2), heaviside(1j) and the like.
        raise tree.place.error("a function is not defined for its arguments") from None
    return result


def _name(tree: syntax.Name, scope: Scope) -> sp.Expr:
    name = tree.name
    if name in scope.values:
        return scope.values[name]
    if name in scope.vectors:
        advice = f"Write E(f, s, law=empirical({name})), or use {name}[k] in a sum from 1 to len({name})."
        raise tree.place.error(f"{name} is a vector, but stands for a number", advice)
    if name in scope.declared | scope.outputs:
        raise tree.place.error(f"{name!r} cannot be used", "Only parameters can appear here.")
    if name in scope.functions or name in FUNCTIONS:
        raise tree.place.error(f"the function {name!r} has no argument", f"Write {name}(...).")
    if name in CONSTANTS:
        return CONSTANTS[name]
    if name == "inf":
        if not scope.admits_infinity:
            raise tree.place.error("inf is used in a formula", "It can be a value or the end of an interval.")
        return sp.oo
    otherwise = "Declare it in [parameters]." if scope.declared and not scope.in_function else ""
    advice = _ADVICE.get(name) or suggestion(name, [*CONSTANTS, *sorted(scope.names)], otherwise)
    raise tree.place.error(f"unknown name {name!r}", advice)


def _call(tree: syntax.Call, scope: Scope) -> sp.Expr:
    name, count = tree.name, len(tree.operands)
    if name == "E" and (count > 1 or name not in scope.declared | scope.functions):
        return _expectation(tree, scope)
    if name in scope.functions:
        function, fewest, most = sp.Function(name), 1, 1
    elif name in scope.declared or name in CONSTANTS:
        raise tree.place.error(
            f"{name!r} is a number here, but is called", f"For a product write {name}*(...)."
        )
    elif name in ("limit", "O"):
        return read_asymptotic(tree, scope, scalar)
    elif name == "diff":
        return _derivative(tree, scope)
    elif name in binders.USAGES:
        return _guarded(tree, lambda value: value, binders.read_binder(tree, scope, scalar))
    elif name in FUNCTIONS:
        function, (fewest, most) = FUNCTIONS[name], BY_NAME[name].arity
    elif name in matrices.FUNCTIONALS:
        return matrix_reader(scope).functional(tree)
    elif name == "norm":
        return matrix_reader(scope).norm(tree)
    else:
        known = [*FUNCTIONS, *sorted(scope.functions), "diff", *binders.USAGES, *matrices.CALLS]
        advice = _WRITTEN_AS.get(name) or suggestion(name, known, f"For a product write {name}*(...).")
        raise tree.place.error(f"unknown function {name!r}", advice)
    if tree.keywords:
        raise tree.place.error(f"{name} takes no named argument, but is given {tree.keywords[0][0]}=")
    if not fewest <= count <= most:
        wanted = "1 argument" if most == 1 else f"{fewest}{f' to {most}' * (most > fewest)} arguments"
        raise tree.place.error(f"{name} takes {wanted}, but is given {count}")
    f = name if most == 1 else "f"
    advice = f"Write entrywise({f}, A) for each entry, or spectral({f}, A) for each eigenvalue."
    return _guarded(tree, growth.apply, function, [scalar(x, scope, advice) for x in tree.operands])


def _derivative_variables(tree: syntax.Call, scope: Scope) -> list[sp.Symbol]:
    usage = "Write diff(f, x), diff(f, x, y) or diff(f, x, 2)."
    if len(tree.operands) < 2 or tree.keywords:
        raise tree.place.error("diff needs an expression and a variable", usage)
    variables: list[sp.Symbol] = []
    repeatable = False
    for operand in tree.operands[1:]:
        value = scalar(operand, scope)
        is_name = isinstance(operand, syntax.Name)
        if is_name and value.is_Symbol and not isinstance(value, Size):
            variables.append(value)
        elif repeatable and not is_name and value.is_Integer and value >= 0:
            variables += [variables.pop()] * int(min(value, limits.DERIVATIVE_ORDER + 1))
        else:
            raise operand.place.error("diff needs a parameter, an unknown or a variable of E", usage)
        repeatable = is_name
    if len(variables) > limits.DERIVATIVE_ORDER:
        raise tree.place.error(f"a derivative of order above {limits.DERIVATIVE_ORDER}")
    scope.binders[id(tree)] = variables, tree.operands[:1]
    return variables


def _derivative(tree: syntax.Call, scope: Scope) -> sp.Expr:
    variables = _derivative_variables(tree, scope)
    result = scalar(tree.operands[0], scope)
    for variable in variables:
        if scope.in_function:
            result = _guarded(tree, sp.diff, unfold(expanded(result)), variable)
        else:
            result = _guarded(tree, Total, result, variable)
    return result


def _expectation(tree: syntax.Call, scope: Scope) -> sp.Expr:
    usage = "Write E(f, z) for the mean of f over a standard normal z."
    if len(tree.operands) != 2:
        raise tree.place.error("E needs an expression and a variable", usage)
    if matrix_operators.averaged(tree, scope):
        return matrix_operators.read_mean(tree, scope, matrix_reader(scope).value, scalar)
    body, over = tree.operands
    listed = over.operands if isinstance(over, syntax.List) else (over,)
    variables = {
        v.name: sp.Dummy(v.name.partition("#")[0], real=True) for v in listed if isinstance(v, syntax.Name)
    }
    if not variables or len(variables) != len(listed):
        raise over.place.error("the variables of E must be distinct names", usage)
    law = read_law(tree.keywords, len(variables), law_reader(scope))
    refuse_hidden_variable(body, list(variables), scope)
    integrand = scalar(body, scope.binding(variables))
    scope.binders[id(tree)] = list(variables.values()), [body]
    # A function is later applied inside other expectations, whose variables its own must not capture.
    if scope.in_function:
        return _guarded(tree, Expectation, integrand, list(variables.values()), law)
    # Each variable gets a name that nothing declared, and no expectation inside this one, has.
    taken = scope.names | {symbol.name for symbol in integrand.atoms(sp.Symbol) if not symbol.is_Dummy}
    symbols = {}
    for dummy in variables.values():
        symbols[dummy] = sp.Symbol(fresh_name(dummy.name, taken), real=True)
        taken.add(symbols[dummy].name)
    return _guarded(tree, Expectation, integrand.xreplace(symbols), list(symbols.values()), law)
