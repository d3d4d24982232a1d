"""The steps as a reader would have them: in the author's names, with φ and Φ, and with nothing said twice."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import inf

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.collecting import argument, score
from resolvent.derive.calculus.folding import Name
from resolvent.derive.calculus.long_displays import Parts, is_long
from resolvent.derive.calculus.matrices.abbreviations import MatrixNames
from resolvent.derive.calculus.vocabulary import Vocabulary, apart
from resolvent.derive.language.display import (
    OPAQUE,
    STAGES,
    Mean,
    Variable,
    normal_pdf,
    positive_first,
    rebuilt,
    sign_inside,
    upwards,
)
from resolvent.derive.language.expectation import Bound, Expectation
from resolvent.derive.language.forms import factored, split_constant
from resolvent.derive.language.functions import normal_cdf
from resolvent.derive.language.model import Model
from resolvent.derive.language.naming import Label
from resolvent.derive.language.operators import At
from resolvent.derive.language.printing import with_sums
from resolvent.derive.language.proximal import Moreau, Prox
from resolvent.derive.language.shared import in_order
from resolvent.derive.language.steps import DEFINITIONS, Step, equal
from resolvent.derive.language.sums import Series


def readable(steps: Sequence[Step], model: Model) -> tuple[Step, ...]:
    """The same steps for display. Each name is defined before it is used, and every formula stays exact."""
    names, matrices, shown = _Names(model), MatrixNames(model.matrices), list[Step]()
    for step in steps:
        formulas = tuple(names.display(matrices(formula)) for formula in step.formulas)
        shown += [*names.reductions(), Step(step.reason, formulas)]
    shown = list(_said_once([*names.introduction(), *shown], list(model.outputs)))
    parts = Parts([f for step in shown for f in step.formulas], [*model.definitions, *model.outputs])
    return tuple(
        Step(
            step.reason,
            tuple(upwards(sign_inside(x), positive_first) for f in step.formulas for x in parts.short(f)),
        )
        for step in shown
    )


def _with_density(node: sp.Basic) -> sp.Basic:
    """exp(-u²/2)/√(2π) as φ(u), and an error function of u/√2 in Φ(-u)."""
    if isinstance(node, sp.erf | sp.erfc) and (x := node.args[0]).as_powers_dict().get(2) == sp.S.Half:
        tail = 2 * normal_cdf(-argument(sp.sqrt(2) * x))
        return 1 - tail if isinstance(node, sp.erf) else tail
    roots = -2 * sp.S(node.as_powers_dict().get(sp.pi, 0)) if node.is_Mul else 0
    for n, factor in product({1: [1], 2: [1, 2]}.get(roots, []), node.args):
        if (density := _as_density(factor, n)) is not None:
            rest = (x for x in node.args if x != factor)
            return _with_density(sp.Mul(*rest, sp.sqrt(2 * sp.pi) ** n, density))
    return node


def _as_density(node: sp.Expr, n: int) -> sp.Expr | None:
    """node/√(2π)ⁿ in φⁿ, if each of its terms holds an exp(-n·u²/2)."""
    if isinstance(node, sp.exp) and (u := score(node.exp / n)) is not None and not u.has(sp.sqrt(2)):
        return normal_pdf(-u if u.could_extract_minus_sign() else u) ** n
    if isinstance(node, Mean) and (f := _as_density(node.integrand, n)) is not None:
        return Mean(f, *node.args[1:])
    parts = [_as_density(part, n) for part in node.args] if node.is_Add or node.is_Mul else [None]
    if node.is_Add:
        return None if None in parts else sp.Add(*parts)
    found = (k for k, part in enumerate(parts) if part is not None)
    return next((sp.Mul(*node.args[:k], parts[k], *node.args[k + 1 :]) for k in found), None)


def _simpler(node: sp.Basic) -> sp.Basic:
    """A sum with its algebraic terms over one denominator, if that is much shorter."""
    if not node.is_Add:
        return node
    terms = [x for x in node.args if not x.has(sp.Function, sp.Max, sp.Min, Mean, *OPAQUE)]
    if len(terms) < 2 or not 8 < (size := sp.count_ops(total := sp.Add(*terms))) < 60:
        return node
    short = factored(sp.together(total))
    return node - total + short if sp.count_ops(short) < 0.7 * size else node


class _Names:
    """Formulas in the author's names, and which of those the displays so far have used."""

    def __init__(self, model: Model) -> None:
        self._known, self._is_iterated = Vocabulary(model), model.recursion is not None
        # What has been used before it was shown, and what has been shown.
        self._owed: dict[object, None] = {}
        self._shown: set[object] = set()

    def _use(self, key: object) -> None:
        if key not in self._shown:
            self._owed[key] = None

    def _folded(self, node: sp.Basic, below: float = inf) -> sp.Basic:
        """With the names whose rank is below this one."""
        known, folded = self._known, partial(self._folded, below=below)
        for name in known.forms if isinstance(node, sp.Expr) and not node.is_Atom else ():
            if known.ranks.get(name.head, 0) < below and (found := name.found_in(node)):
                head, join, rest = found
                if _is_telling(name, head):
                    self._use(name.head)
                    self._use(name if name in known.reduced else name.head)
                    return join(rebuilt(head, folded), folded(rest))
        if not isinstance(node, Expectation):
            return rebuilt(node, folded)
        f, law = folded(node.integrand), known.laws.get(node.law) or folded(node.law)
        self._use(law)
        renamed = apart(known.letters(node), sp.Tuple(f, law))
        return with_sums(Mean(f.xreplace(renamed), sp.Tuple(*renamed.values()), law))

    def _finished(self, formula: sp.Basic) -> sp.Basic:
        free = sorted((x for x in formula.free_symbols if isinstance(x, Bound)), key=str)
        renamed = apart(((x, self._known.letter(x)) for x in free), formula)

        def finished(node: sp.Basic) -> sp.Basic:
            if isinstance(node, At) and isinstance(node.body, AppliedUndef):
                return node.body.xreplace({node.variable: node.args[1]})
            if self._is_iterated and _label(node) in STAGES and node.args:
                return STAGES[node.name](*node.args)
            return renamed.get(node) or _with_density(node if node in self._known.written else _simpler(node))

        return upwards(formula, finished)

    def _definition(self, name: Name) -> sp.Basic:
        return self._finished(equal(name.head, self._folded(name.body, self._known.ranks[name.head])))

    def display(self, formula: sp.Basic) -> sp.Basic:
        known, formula = self._known, self._known.plain(formula)
        if not isinstance(formula, sp.Eq):
            return self._finished(self._folded(formula))
        left, right = formula.args
        if isinstance(left, Prox | Moreau):
            return self._finished(equal(rebuilt(left, self._folded), self._folded(right, 0)))
        # Where the left side is a name, the right side may say what that is.
        shown, below = self._folded(left), inf
        for head in (head for head in known.stated if head.is_Symbol and head.name == _label(shown)):
            if (reduced := Name(head, right)) in known.reduced:
                self._use(head)
                self._shown.add(reduced)
            elif known.stated[head].body == right:
                self._shown.add(head)
            below = known.ranks[head] if left.is_Symbol or reduced in known.reduced else inf
        return self._finished(equal(shown, self._folded(right, below)))

    def _paid(self, name_of: Callable[[object], Name | None]) -> dict[object, sp.Basic]:
        """The displays that are owed, and those that they need in turn."""
        found: dict[object, sp.Basic] = {}
        while names := {key: name for key in self._owed if key not in found and (name := name_of(key))}:
            found = {key: self._definition(name) for key, name in names.items()} | found
        return found

    def reductions(self) -> list[Step]:
        """The definitions that have just been used in their reduced form, which no step has given."""
        found = self._paid(lambda key: key if isinstance(key, Name) and key not in self._shown else None)
        self._shown.update(found)
        return [Step("Together.", tuple(found.values()))] if found else []

    def introduction(self) -> list[Step]:
        """The names that the displays have used, each after those that it needs."""
        found = self._paid(self._known.stated.get)
        needs = {head: {*map(_label, x.args[1].atoms(sp.Symbol, AppliedUndef))} for head, x in found.items()}
        heads = [head for head in self._known.stated if head in found]
        order = in_order(heads, lambda head: (other for other in heads if _label(other) in needs[head]))
        laws = (equal(name, law) for law, name in self._known.laws.items() if name in self._owed)
        formulas = (*laws, *(found[head] for head in order))
        return [Step(DEFINITIONS, formulas)] if formulas else []


def _label(node: sp.Basic) -> str | None:
    return str(node.name) if isinstance(node, sp.Symbol | AppliedUndef) and not node.is_Dummy else None


def _is_telling(name: Name, head: sp.Expr) -> bool:
    """Any square is some x², and any relu some relu(1 - u). The name must make it shorter."""
    if not name.arguments or isinstance(head, Prox | Moreau):
        return True
    size = sp.count_ops(name.body)
    if size < 4 and name.body.is_rational_function(*name.arguments):
        return bool(head.has(Bound))
    instance = name.body.xreplace(dict(zip(name.arguments, head.args, strict=True)))
    return bool(size == 1 or sp.count_ops(head) < sp.count_ops(instance))


def _is_identity(formula: sp.Basic) -> bool:
    """Whether it reads z = z. An output is another symbol than the unknown or the link of its name."""
    if not isinstance(formula, sp.Eq):
        return False
    names = {x.name if x.is_Symbol and not isinstance(x, Label) else x for x in formula.args}
    return len(names) == 1


def _with_constants_out(node: sp.Basic) -> sp.Basic:
    if isinstance(node, Mean):
        constant, f = split_constant(node.integrand, *node.variables)
        return constant * Mean(f, *node.args[1:])
    if isinstance(node, Series):
        k = Variable(node.variable.name)
        constant, f = split_constant(node.body.xreplace({node.variable: k}), k)
        return constant * Series(sp.Lambda(k, f), *node.args[1:])
    return node


def _said_once(steps: Sequence[Step], outputs: list[str]) -> Iterator[Step]:
    seen: set[tuple[object, ...]] = set()

    def sides(formula: sp.Basic) -> tuple[object, ...]:
        return tuple((x.is_Symbol and _label(x)) or upwards(x, _with_constants_out) for x in formula.args)

    for step, following in zip(steps, [*steps[1:], Step("")], strict=True):
        subjects = [f.args[:1] for f in (*step.formulas, *following.formulas)]
        if len(step.formulas) == 1 and subjects[:1] == subjects[1:] and is_long(step.formulas[0]):
            continue  # A long way round, to what the next step gives directly.
        kept = [f for f in step.formulas if not _is_identity(f)]
        new = [f for f in kept if (f.func, *sides(f)) not in seen]
        seen.update((f.func, *sides(f)) for f in kept)
        if step is steps[-1] and [sides(f)[0] for f in step.formulas] == outputs and len(new) < len(outputs):
            listed = f"s are {', '.join(outputs[:-1])} and" if outputs[1:] else " is"
            yield Step(f"The output{listed} {outputs[-1]}.", tuple(new))
        elif new or not step.formulas:
            yield Step(step.reason, tuple(kept))  # A system is shown whole.
