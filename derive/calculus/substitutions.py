"""Formulas at other values of the parameters, where the unknowns are solved again."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import sympy as sp

from resolvent.derive.language.calls import Solved, Subproblem
from resolvent.derive.language.domains import NAMED_DOMAINS, Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.matrices import Size
from resolvent.derive.language.model import Equation, Model, Parameter
from resolvent.derive.language.operators import Substitution, Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import Shared
from resolvent.derive.language.validity import Condition, Needs


def rewritten(model: Model, rewrite: Callable[[sp.Expr], sp.Expr]) -> Model:
    """The model with `rewrite` applied to each formula of its statement."""
    return replace(
        model,
        potential=None if model.potential is None else rewrite(model.potential),
        equations=tuple(Equation(*map(rewrite, equation)) for equation in model.equations),
        given=tuple(link.func(*map(rewrite, link.args), evaluate=False) for link in model.given),
        recursion=model.recursion and model.recursion.rewritten(rewrite),
        optimised=tuple(replace(o, objective=rewrite(o.objective)) for o in model.optimised),
        definitions={name: rewrite(value) for name, value in model.definitions.items()},
        outputs={name: rewrite(value) for name, value in model.outputs.items()},
        matrices={name: rewrite(value) for name, value in model.matrices.items()},
    )


def needed_for(model: Model, formula: sp.Basic) -> Model:
    """The model with no outputs, and only the system, recursion and optimum that the formula needs."""
    bare = replace(model, outputs={}, definitions={}, matrices={}, claims=(), preamble=(), upstream=None)
    empty = replace(
        bare, unknowns=(), potential=None, equations=(), given=(), select="", recursion=None, optimised=()
    )
    parts = {
        ("unknowns", "potential", "equations", "given", "select"): {u.symbol for u in model.unknowns},
        ("recursion",): set(model.recursion.symbols if model.recursion else ()),
        ("optimised",): {optimised.parameter.symbol for optimised in model.optimised},
    }
    for _ in parts:
        used = _symbols(empty, formula)
        kept = (field for fields, symbols in parts.items() if symbols & used for field in fields)
        empty = replace(empty, **{field: getattr(bare, field) for field in kept})
    return empty


def _symbols(model: Model, formula: sp.Basic) -> set[sp.Symbol]:
    ends = [x for u in model.unknowns for x in (u.domain.low, u.domain.high, u.start or 0)]
    ends += [x for o in model.optimised for x in o.parameter.conditions]
    ends += [
        x for s in (model.recursion.states if model.recursion else ()) for x in s.domain.bounds(s.symbol)
    ]
    whole = sp.Tuple(formula, *model.determining, *ends)
    laws = model.spectra_in(whole)
    return set(sp.Tuple(whole, *laws, *(model.sizes.values() if whole.has(Size) else ())).free_symbols)


def apart(domain: Domain) -> Domain:
    low, high = (-way * sp.oo if end.free_symbols else end for end, way, _ in domain.ends)
    return replace(domain, low=low, high=high)


def solved(
    model: Model, formula: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], label: sp.Expr | None = None
) -> sp.Expr:
    """The formula with these values for some parameters, as a function of the parameters alone."""
    if formula.free_symbols.isdisjoint(model.determined) and not formula.has(Total, Size, Shared):
        return formula.xreplace(values)
    part = needed_for(model, formula)
    used, taken = _symbols(part, formula), {x.name for x in (*model.parameters, *model.determined)}
    parameters = [replace(p, default=None, given=()) for p in model.parameters if p.symbol in used]
    # A domain is tested where the value is given, so here it can do without ends in other parameters.
    parameters = [replace(p, domain=apart(p.domain)) for p in parameters]
    arguments = [values.get(p.symbol, p.symbol) for p in parameters]
    for x in sp.ordered(x for x in formula.free_symbols if isinstance(x, Bound)):
        name = next(name for k in range(len(taken) + 1) if (name := x.name + "_" * k) not in taken)
        taken.add(name)
        parameters.append(Parameter(sp.Symbol(name, **x.assumptions0), NAMED_DOMAINS["real"]))
        formula, arguments = formula.xreplace({x: parameters[-1].symbol}), [*arguments, x]
    part = replace(part, parameters=tuple(parameters))
    return Solved(Subproblem(part, formula, formula if label is None else label), *arguments)


def with_states_solved(model: Model) -> Model:
    """The model whose system runs the recursion for each trial of the unknowns."""
    assert model.recursion is not None
    trials = tuple(Parameter(unknown.symbol, unknown.domain) for unknown in model.unknowns)
    inner = replace(
        model, parameters=(*model.parameters, *trials), unknowns=(), potential=None, equations=(), given=()
    )
    inner = inner.fixing([optimised.parameter.name for optimised in model.optimised])
    lasts = {x: solved(inner, x, {}) for x in model.recursion.symbols}
    return rewritten(replace(model, recursion=None), lambda formula: formula.xreplace(lasts))


def _substituted(model: Model, formula: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    model, subject = model.fixing([x.name]), text(Substitution(formula, x, value))
    (parameter,) = (p for p in model.parameters if p.symbol == x)
    if not (parameter.domain.is_complex or value.is_extended_real is not False):
        raise InputError(f"in {subject} the value is not real.")
    if parameter.domain.kind == "integer" and not value.is_integer:
        raise InputError(f"in {subject} the value must be a whole number.")
    needs = []
    for rule in (c for p in model.parameters for c in p.conditions if c.has(x)):
        margin = rule.lhs - rule.rhs if isinstance(rule, sp.Ne) else rule.gts - rule.lts
        relation = {"<": sp.Gt, "<=": sp.Ge}.get(rule.rel_op, rule.func)
        breach = f"in {subject} the value breaks the condition {text(rule)}"
        needs.append(Needs.of(Condition(margin.xreplace({x: value}), relation, breach)))
    label = next(
        (sp.Symbol(n) for n, f in {**model.definitions, **model.outputs}.items() if f == formula), None
    )
    return sp.Add(solved(model, formula, {x: value}, label), *needs)


def with_substitutions(model: Model) -> Model:
    """The model with each `subs` carried out."""
    if not sp.Tuple(*model.determining, *model.outputs.values(), *model.definitions.values()).has(
        Substitution
    ):
        return model

    def carried(node: sp.Basic) -> sp.Basic:
        if not node.has(Substitution):
            return node
        if not isinstance(node, Substitution):
            return node.func(*map(carried, node.args))
        formula, x, value = node.args
        # One inside another is left to the inner model, since it sees the outer value.
        is_plain = formula.free_symbols.isdisjoint(model.determined) and not formula.has(Total, Size)
        return _substituted(model, carried(formula) if is_plain else formula, x, carried(value))

    # The optimum is sought in a model of its own, in which the parameter is fixed.
    return replace(rewritten(replace(model, optimised=()), carried), optimised=model.optimised)
