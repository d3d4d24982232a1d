"""The lines of a model as it was written: domains, functions, laws and equations."""

from collections.abc import Iterator

import sympy as sp

from resolvent.derive.language.model import Model, Parameter, Unknown
from resolvent.derive.language.notation import as_latex, as_text
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.written import Tree

# As text, and as LaTeX.
Line = tuple[str, str]
_SETS = {"real": r"\mathbb{R}", "integer": r"\mathbb{Z}", "complex": r"\mathbb{C}"}


def domain(variable: Parameter | Unknown) -> Line:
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


def domains(model: Model) -> Iterator[Line]:
    for parameter in model.parameters:
        yield domain(parameter)
        yield from ((text(condition), latex(condition)) for condition in parameter.given)
    for optimised in model.optimised:
        plain, typeset = domain(optimised.parameter)
        verb = {"minimum": "minimises"}.get(optimised.select, "maximises")
        objective = model.tree(optimised.objective, "optimised", optimised.parameter.name)
        yield f"{plain}, {verb} {as_text(objective)}", rf"{typeset} \text{{, {verb} }} {as_latex(objective)}"
    for name, vector in model.vectors.items():
        kind = "a vector" if vector.sign == "real" else f"a {vector.sign} vector"
        yield f"{name} {kind}", rf"{latex(vector)} \text{{ {kind}}}"
    for name in model.functions:
        yield f"{name} a function", rf"{latex(sp.Symbol(name))} \colon \mathbb{{R}} \to \mathbb{{R}}"


def unknown_line(unknown: Unknown) -> Line:
    plain, typeset = domain(unknown)
    if unknown.start is None:
        return plain, typeset
    return (
        f"{plain}, from the start {text(unknown.start)}",
        rf"{typeset} \text{{, from the start }} {latex(unknown.start)}",
    )


def equality(left: Tree | str, right: Tree) -> Line:
    sides = Tree("name", left) if isinstance(left, str) else left, right
    return " = ".join(map(as_text, sides)), " = ".join(map(as_latex, sides))


def system(model: Model) -> list[Line]:
    sides = model.system_trees()
    kind = model.select if model.select in ("minimum", "maximum") else "stationary"
    lines = [(f"{kind}: {as_text(side)}", rf"\text{{{kind}: }} {as_latex(side)}") for side in sides]
    lines = list(map(equality, sides[::2], sides[1::2])) if model.equations else lines
    lines += [(f"given {text(link)}", rf"\text{{given }} {latex(link)}") for link in model.given]
    return lines + [(words := "iterated from the start", rf"\text{{{words}}}")] * (
        model.select == "iteration"
    )


def recursion_lines(model: Model) -> Iterator[Line]:
    if recursion := model.recursion:
        steps = model.tree(recursion.steps, "recursion", "steps")
        yield f"steps: {as_text(steps)}", rf"\text{{steps: }} {as_latex(steps)}"
        for state in recursion.states:
            for word, formula in (("initial", state.initial), ("next", state.next)):
                plain, typeset = equality(state.name, model.tree(formula, "recursion", state.name, word))
                yield f"{word} {plain}", rf"\text{{{word} }} {typeset}"


def named(model: Model) -> Iterator[Line]:
    """The file's functions and laws."""
    calls = [(sp.Function(name)(*f.variables), f.expr) for name, f in model.macros.items()]
    for head, body in (*calls, *((sp.Symbol(name), law) for name, law in model.laws.items())):
        yield f"{text(head)} = {text(body)}", f"{latex(head)} = {latex(body)}"
