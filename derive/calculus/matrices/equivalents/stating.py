"""The step that introduces a root, and the conditions under which its inverse exists."""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents import systems
from resolvent.derive.calculus.matrices.equivalents.meanings import Meanings
from resolvent.derive.calculus.matrices.equivalents.roots import Root
from resolvent.derive.calculus.matrices.equivalents.scalars import single
from resolvent.derive.calculus.matrices.equivalents.writing import Writer
from resolvent.derive.calculus.matrices.roots import without_offset
from resolvent.derive.language import matrices as m
from resolvent.derive.language import traces
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import equal
from resolvent.derive.language.validity import Condition


def _equivalent(root: Root, writer: Writer) -> str:
    """A sentence on the deterministic matrix that stands for the inverse, if that is short."""
    block, algebra = root.point.blocks[0, 0], root.raw.map.algebra
    used = {v for c in block.values() for v in c.variables}
    if len(root.graph.own) > 1 or len(block) > 1 or () in block or not used.isdisjoint(algebra.words):
        return ""
    ((word, c),) = block.items()
    matrix = writer.matrix(a.form_of(word), root.graph.sizes[0])
    return f" Its deterministic equivalent is {text(m.scaled(writer.written(c, writer.computed), matrix))}"


def _meaning(
    variable: int, root: Root, writer: Writer, meanings: Meanings, meant: Mapping[int, sp.Expr | None]
) -> str:
    formula = single(variable) if variable in meant else root.raw.formulas[variable]
    if any(v in meant and meant[v] is None for v in formula.variables):
        return "a normalised trace of the inverse, on one block of the stack"
    whole = writer.written(formula, lambda v: meant.get(v) or writer.displayed(v))
    scalar, rest = whole.as_independent(m.Functional, as_Add=False)
    return f"the limit of {text(meanings.in_sizes(scalar) * rest)}"


def state(root: Root, writer: Writer, meanings: Meanings) -> None:
    """Add its system, unless another inverse has the same one, and the step."""
    meant = {v: meanings.of(root.graph, *place) for v, place in root.raw.places.items()}
    for variable in root.reduced.values:
        writer.auxiliary[variable] = single(variable).substituted(root.change), meant.get(variable)
    reason = f"Average the inverse of {root.graph.inverted.text}, by Stein's identity for each random matrix."
    if not (unknowns := root.reduced.unknowns):
        known = ((meant.get(variable), value) for variable, value in root.reduced.values.items())
        writer.shown += [equal(meaning, writer.formula(value)) for meaning, value in known if meaning]
        writer.flush(f"{reason} The equations are linear, and give these limits.")
        return
    ending = " The equations are those above."
    if not writer.is_declared(unknowns[0]):
        stems = [root.raw.pinned.get(v, "m") for v in unknowns]
        for variable, stem in zip(unknowns, stems, strict=True):
            writer.declare(variable, stem, stems.count(stem) > 1 or f"{stem}1" in writer.names.taken)
        writer.stages.append(systems.system(root, writer))
        stated = systems.equations(root, writer, writer.displayed)
        writer.shown += [equal(*map(without_offset, equation)) for equation in stated]
        rule = "the only positive one" if root.is_network else "the one continued from far off the real axis"
        ending = f" The root is {rule}."
    writer.told += [
        f"{writer.computed(v).name} is {_meaning(v, root, writer, meanings, meant)}" for v in unknowns
    ]
    if sentence := _equivalent(root, writer):
        reason += sentence + ("." if meanings.is_of_order_one(root.graph) else ", up to a power of the size.")
    writer.flush(reason, ending)


def conditions(root: Root, writer: Writer) -> list[Condition]:
    """A positive root needs its margins, and a deterministic matrix that was cancelled must be invertible."""
    breach, algebra = f"{root.graph.inverted.text} is singular in the limit", root.raw.map.algebra
    found = [Condition(writer.formula(margin), sp.Gt, breach) for margin in root.reduced.margins]
    writer.flush("These traces decide whether the inverse exists.")
    powers = (pair for block in root.point.blocks.values() for word in block for run in word for pair in run)
    for form in dict.fromkeys(atom.form for atom, power in powers if power < 0 and not atom.inverts):
        if (value := algebra.explicit(form**-2)) is None:
            found.append(traces.invertible(form, breach))
        else:
            found.append(Condition(sp.factor(sp.denom(sp.together(value))), sp.Ne, breach))
    return found
