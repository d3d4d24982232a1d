"""The problem that a report opens with: domains, definitions, equations and matrices, as written."""

from collections.abc import Sequence

import sympy as sp

from resolvent.claims.audit import Entry, ModelClaim, names_of
from resolvent.derive.language import matrices as m
from resolvent.derive.language.model import Model
from resolvent.derive.language.naming import among
from resolvent.derive.language.printing import latex, text
from resolvent.reports.statement import Line, domains, equality, named, recursion_lines, system, unknown_line
from resolvent.reports.verdict import Problem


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
        equality(name, tree) for name, tree in model.output_trees().items() if name in used - set(defined)
    ]
    sizes = sp.Tuple(*model.sizes), sp.Tuple(*model.sizes.values())
    plain, typeset = (
        " = ".join(colon.join(map(show, row)) for row in sizes)
        for show, colon in ((text, " : "), (latex, r" \;:\; "))
    )
    sections = {
        "Domains": tuple(domains(model)),
        "Sizes": ((plain, typeset),) * (len(model.sizes) > 1)
        or tuple((f"{n} grows", rf"{latex(n)} \to \infty") for n in model.sizes),
        "Matrices": tuple((f"{name} = {x.declaration(text)}", "") for name, x in declared.items()),
        "Definitions": (
            *named(model),
            *(equality(name, model.tree(x, "definitions", name)) for name, x in defined.items()),
            *outputs,
        ),
        "Unknowns": tuple(map(unknown_line, model.unknowns)),
        "Equations": tuple(system(model)),
        "Recursion": tuple(recursion_lines(model)),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def problems_of(entries: Sequence[Entry]) -> tuple[Problem, ...]:
    claims, found = [entry for entry in entries if isinstance(entry, ModelClaim)], []
    for model in {id(claim.model): claim.model for claim in claims}.values():
        names = tuple(claim.name for claim in claims if claim.model is model)
        with among(names=names_of(model)):
            found.append(Problem(model.title or model.origin or model.name, names, _sections(model)))
    return tuple(problem for problem in found if problem.sections)
