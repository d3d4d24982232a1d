"""The problem that a report opens with: domains, definitions, equations and matrices, as written."""

from collections.abc import Iterator, Sequence

import sympy as sp

from resolvent.claims.audit import Entry, ModelClaim, names_of
from resolvent.derive.language import matrices as m
from resolvent.derive.language.model import Model, Parameter, Unknown
from resolvent.derive.language.naming import among
from resolvent.derive.language.notation import as_latex, as_text
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.written import Tree
from resolvent.reports.verdict import Problem

# As text, and as LaTeX.
Line = tuple[str, str]
_SETS = {"real": r"\mathbb{R}", "integer": r"\mathbb{Z}", "complex": r"\mathbb{C}"}


def _domain(variable: Parameter | Unknown) -> Line:
    x, d = variable.symbol, variable.domain
    plain, typeset = f"{x.name} {d.kind}", rf"{latex(x)} \in {_SETS.get(d.kind, '')}"
    if d.kind == "upper":
        return f"im({x.name}) > 0", rf"\operatorname{{Im}} {latex(x)} > 0"
    has_low, has_high = (
        closed or end.is_finite is not False
        for end, closed in ((d.low, d.low_closed), (d.high, d.high_closed))
    )
    if d.is_complex or not (has_low or has_high):
        return plain, typeset
    low, high = (("<=", r"\leq") if closed else ("<", "<") for closed in (d.low_closed, d.high_closed))
    bounds = []
    for k, show in enumerate((text, latex)):
        above = (
            f"{show(d.low)} {low[k]} {show(x)}"
            if has_high
            else f"{show(x)} {low[k].replace('<', '>').replace('leq', 'geq')} {show(d.low)}"
        )
        bounds.append((above if has_low else show(x)) + f" {high[k]} {show(d.high)}" * has_high)
    if d.kind == "integer":
        return f"integer {bounds[0]}", rf"{typeset},\ {bounds[1]}"
    return bounds[0], bounds[1]


def _domains(model: Model) -> Iterator[Line]:
    for parameter in model.parameters:
        yield _domain(parameter)
        yield from ((text(condition), latex(condition)) for condition in parameter.given)
    for optimised in model.optimised:
        plain, typeset = _domain(optimised.parameter)
        verb = {"minimum": "minimises"}.get(optimised.select, "maximises")
        objective = model.tree(optimised.objective, "optimised", optimised.parameter.name)
        yield f"{plain}, {verb} {as_text(objective)}", rf"{typeset} \text{{, {verb} }} {as_latex(objective)}"
    for name, vector in model.vectors.items():
        kind = "a vector" if vector.sign == "real" else f"a {vector.sign} vector"
        yield f"{name} {kind}", rf"{latex(vector)} \text{{ {kind}}}"
    for name in model.functions:
        yield f"{name} a function", rf"{latex(sp.Symbol(name))} \colon \mathbb{{R}} \to \mathbb{{R}}"


def _unknown(unknown: Unknown) -> Line:
    plain, typeset = _domain(unknown)
    if unknown.start is None:
        return plain, typeset
    return (
        f"{plain}, from the start {text(unknown.start)}",
        rf"{typeset} \text{{, from the start }} {latex(unknown.start)}",
    )


def _equal(left: Tree | str, right: Tree) -> Line:
    sides = Tree("name", left) if isinstance(left, str) else left, right
    return " = ".join(map(as_text, sides)), " = ".join(map(as_latex, sides))


def _system(model: Model) -> list[Line]:
    sides = model.system_trees()
    kind = model.select if model.select in ("minimum", "maximum") else "stationary"
    lines = [(f"{kind}: {as_text(side)}", rf"\text{{{kind}: }} {as_latex(side)}") for side in sides]
    lines = list(map(_equal, sides[::2], sides[1::2])) if model.equations else lines
    lines += [(f"given {text(link)}", rf"\text{{given }} {latex(link)}") for link in model.given]
    return lines + [(words := "iterated from the start", rf"\text{{{words}}}")] * (
        model.select == "iteration"
    )


def _recursion(model: Model) -> Iterator[Line]:
    if recursion := model.recursion:
        steps = model.tree(recursion.steps, "recursion", "steps")
        yield f"steps: {as_text(steps)}", rf"\text{{steps: }} {as_latex(steps)}"
        for state in recursion.states:
            for word, formula in (("initial", state.initial), ("next", state.next)):
                plain, typeset = _equal(state.name, model.tree(formula, "recursion", state.name, word))
                yield f"{word} {plain}", rf"\text{{{word} }} {typeset}"


def _named(model: Model) -> Iterator[Line]:
    """The file's functions and laws."""
    calls = [(sp.Function(name)(*f.variables), f.expr) for name, f in model.macros.items()]
    for head, body in (*calls, *((sp.Symbol(name), law) for name, law in model.laws.items())):
        yield f"{text(head)} = {text(body)}", f"{latex(head)} = {latex(body)}"


def _sections(model: Model) -> dict[str, tuple[Line, ...]]:
    declared = {name: x for name, x in model.matrices.items() if isinstance(x, m.Named) and x.name == name}
    defined = {name: x for name, x in {**model.matrices, **model.definitions}.items() if name not in declared}
    used = {
        node.data
        for claim in model.claims
        for c in claim.comparisons
        for side in c.sides
        for node in side.walk()
        if node.head == "defined"
    }
    outputs = [
        _equal(name, tree) for name, tree in model.output_trees().items() if name in used - set(defined)
    ]
    sizes = sp.Tuple(*model.sizes), sp.Tuple(*model.sizes.values())
    plain, typeset = (
        " = ".join(colon.join(map(show, row)) for row in sizes)
        for show, colon in ((text, " : "), (latex, r" \;:\; "))
    )
    sections = {
        "Domains": tuple(_domains(model)),
        "Sizes": ((plain, typeset),) * (len(model.sizes) > 1)
        or tuple((f"{n} grows", rf"{latex(n)} \to \infty") for n in model.sizes),
        "Matrices": tuple((f"{name} = {x.declaration(text)}", "") for name, x in declared.items()),
        "Definitions": (
            *_named(model),
            *(_equal(name, model.tree(x, "definitions", name)) for name, x in defined.items()),
            *outputs,
        ),
        "Unknowns": tuple(map(_unknown, model.unknowns)),
        "Equations": tuple(_system(model)),
        "Recursion": tuple(_recursion(model)),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def problems_of(entries: Sequence[Entry]) -> tuple[Problem, ...]:
    claims, found = [entry for entry in entries if isinstance(entry, ModelClaim)], []
    for model in {id(claim.model): claim.model for claim in claims}.values():
        names = tuple(claim.name for claim in claims if claim.model is model)
        with among(names=names_of(model)):
            found.append(Problem(model.title or model.origin or model.name, names, _sections(model)))
    return tuple(problem for problem in found if problem.sections)
