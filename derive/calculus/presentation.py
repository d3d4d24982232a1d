"""The steps as a reader would have them: in the author's names, with φ and Φ, and with nothing said twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.collecting import argument, score
from resolvent.derive.calculus.folding import Name
from resolvent.derive.calculus.long_displays import Parts
from resolvent.derive.calculus.settled import settled
from resolvent.derive.language.display import (
    OPAQUE,
    Mean,
    Variable,
    normal_pdf,
    positive_first,
    rebuilt,
    upwards,
)
from resolvent.derive.language.expectation import Bound, Expectation, outer_means
from resolvent.derive.language.forms import factored
from resolvent.derive.language.functions import normal_cdf, unfold
from resolvent.derive.language.matrices import Functional, Size
from resolvent.derive.language.model import Model
from resolvent.derive.language.naming import Label
from resolvent.derive.language.operators import Total
from resolvent.derive.language.shared import Shared, in_order
from resolvent.derive.language.steps import Step, equal


def readable(steps: Sequence[Step], model: Model) -> tuple[Step, ...]:
    """The same steps for display. Each name is defined before it is used, and every formula stays exact."""
    names, shown = _Names(model), list[Step]()
    for step in steps:
        formulas = tuple(map(names.display, step.formulas))
        shown += [*names.reductions(), Step(step.reason, formulas)]
    shown = list(_said_once([*names.introduction(), *shown], list(model.outputs)))
    parts = Parts([f for step in shown for f in step.formulas], [*model.definitions, *model.outputs])
    return tuple(
        Step(step.reason, tuple(upwards(x, positive_first) for f in step.formulas for x in parts.short(f)))
        for step in shown
    )


def _with_density(node: sp.Basic) -> sp.Basic:
    """exp(-u²/2)/√(2π) as φ(u), and an error function of u/√2 in Φ(-u)."""
    if isinstance(node, sp.erf | sp.erfc) and (x := node.args[0]).as_powers_dict().get(2) == sp.S.Half:
        tail = 2 * normal_cdf(-argument(sp.sqrt(2) * x))
        return 1 - tail if isinstance(node, sp.erf) else tail
    if node.is_Mul and sp.S(node.as_powers_dict().get(sp.pi, 0)).is_negative:
        for factor in node.args:
            if (density := _as_density(factor)) is not None:
                rest = (x for x in node.args if x != factor)
                return _with_density(sp.Mul(*rest, sp.sqrt(2 * sp.pi), density))
    return node


def _as_density(node: sp.Expr) -> sp.Expr | None:
    """node/√(2π) in φ, if each of its terms holds an exp(-u²/2)."""
    if isinstance(node, sp.exp) and (u := score(node.exp)) is not None:
        return normal_pdf(-u if u.could_extract_minus_sign() else u)
    if isinstance(node, Mean) and (f := _as_density(node.integrand)) is not None:
        return Mean(f, *node.args[1:])
    parts = [_as_density(part) for part in node.args] if node.is_Add or node.is_Mul else [None]
    if node.is_Add:
        return None if None in parts else sp.Add(*parts)
    pairs = ((node.args[k], part) for k, part in enumerate(parts) if part is not None)
    return next((node / factor * part for factor, part in pairs), None)


def _simpler(node: sp.Basic) -> sp.Basic:
    """A sum with its algebraic terms over one denominator, if that is much shorter."""
    if not node.is_Add:
        return node
    terms = [x for x in node.args if not x.has(sp.Function, sp.Max, sp.Min, Mean, *OPAQUE)]
    if len(terms) < 2 or not 8 < (size := sp.count_ops(total := sp.Add(*terms))) < 60:
        return node
    short = factored(sp.together(total))
    return node - total + short if sp.count_ops(short) < 0.7 * size else node


def _height(mean: Expectation) -> int:
    return 1 + max(map(_height, outer_means(mean.integrand)), default=0)


class _Letters:
    """The author's names for the variables of means. A derived mean takes those of one over the same law."""

    def __init__(self, model: Model) -> None:
        self._written: dict[object, list[str]] = {}
        trees = (node for tree in model.written.values() for node in tree.walk() if node.head == "mean")
        means = {t.meaning: t.data for t in trees if isinstance(t.meaning, Expectation)}
        for mean, names in means.items():
            for key in self._keys(mean) if len(names) == len(mean.variables) else ():
                self._written.setdefault(key, [name.partition("#")[0] for name in names])
        # In the step that closes an inner mean, the outer variables are free.
        outer = (m for mean in means for m in sp.ordered(mean.atoms(Expectation)) if _height(m) > 1)
        self.free = {x: name for mean in outer for x, name in zip(mean.variables, self.of(mean), strict=True)}

    @staticmethod
    def _keys(mean: Expectation) -> list[object]:
        return [mean, (mean.law, len(mean.variables), _height(mean)), (mean.law, len(mean.variables))]

    def of(self, mean: Expectation) -> list[str]:
        found = (self._written[key] for key in self._keys(mean) if key in self._written)
        return next(found, [x.name for x in mean.variables])

    @staticmethod
    def apart(
        variables: Iterable[sp.Symbol], wanted: Iterable[str], scope: sp.Basic
    ) -> dict[sp.Symbol, Variable]:
        """A symbol for each variable, with a name that nothing else in the scope has."""
        taken = {x.name for x in scope.atoms(sp.Symbol, AppliedUndef) if not isinstance(x, Bound)}
        renamed = {}
        for x, name in zip(variables, wanted, strict=True):
            options = chain([name, x.name], (f"{name}{k}" for k in count(1)))
            renamed[x] = Variable(next(n for n in options if n not in taken), real=True)
            taken.add(renamed[x].name)
        return renamed


class _Names:
    """The model's functions, laws and definitions, and which of them the displays so far have used."""

    def __init__(self, model: Model) -> None:
        self._domains = {x.symbol: x.domain for x in (*model.parameters, *model.unknowns)}
        self._letters = _Letters(model)
        self._written = {tree.meaning for whole in model.written.values() for tree in whole.walk()}
        self._laws = {law: sp.Symbol(name) for name, law in reversed(getattr(model, "laws", {}).items())}
        self._stated = [*_functions(model), *_definitions(model)]
        self._stated = [Name(n.head, self._settled(n.body), n.arguments) for n in self._stated]
        # A name is defined only by shorter ones, so that none goes round in a circle.
        self._ranks = {
            n.head: k for k, n in enumerate(sorted(self._stated, key=lambda n: sp.count_ops(n.body)))
        }
        self._reduced = [Name(n.head, self._settled(x)) for n in self._stated if (x := _reduced(n)) != n.body]
        unfolded = [Name(n.head, unfold(n.body), n.arguments) for n in self._stated]
        forms = dict.fromkeys([*self._stated, *unfolded, *self._reduced])
        self._forms = sorted((n for n in forms if not n.body.is_Atom), key=lambda n: -sp.count_ops(n.body))
        # What has been used before it was shown, and what has been shown.
        self._owed: dict[object, None] = {}
        self._shown: set[object] = set()

    def _settled(self, formula: sp.Basic) -> sp.Basic:
        return upwards(formula, lambda node: settled(node, self._domains))

    def _use(self, *keys: object) -> None:
        self._owed |= {key: None for key in keys if key not in self._shown}

    def _folded(self, node: sp.Basic, below: float = float("inf")) -> sp.Basic:
        for name in self._forms if isinstance(node, sp.Expr) and not node.is_Atom else ():
            if (
                self._ranks[name.head] < below
                and (found := name.found_in(node))
                and _is_telling(name, found[0])
            ):
                head, join, rest = found
                self._use(name.head, *[name] * (name in self._reduced))
                return join(rebuilt(head, lambda x: self._folded(x, below)), self._folded(rest, below))
        if not isinstance(node, Expectation):
            return rebuilt(node, lambda x: self._folded(x, below))
        f, law = (
            self._folded(node.integrand, below),
            self._laws.get(node.law) or self._folded(node.law, below),
        )
        self._use(*[law] * law.is_Symbol)
        renamed = self._letters.apart(node.variables, self._letters.of(node), sp.Tuple(f, law))
        return Mean(f.xreplace(renamed), sp.Tuple(*renamed.values()), law)

    def _finished(self, formula: sp.Basic) -> sp.Basic:
        free = sorted((x for x in formula.free_symbols if isinstance(x, Bound)), key=str)
        renamed = self._letters.apart(free, (self._letters.free.get(x, x.name) for x in free), formula)

        def finished(node: sp.Basic) -> sp.Basic:
            return renamed.get(node) or _with_density(node if node in self._written else _simpler(node))

        return upwards(formula, finished)

    def _definition(self, name: Name) -> sp.Basic:
        return self._finished(equal(name.head, self._folded(name.body, self._ranks[name.head])))

    def display(self, formula: sp.Basic) -> sp.Basic:
        formula = self._settled(formula)
        if not isinstance(formula, sp.Eq):
            return self._finished(self._folded(formula))
        left, right = self._folded(formula.lhs), formula.rhs
        # Where the left side is a name, the right side says what that is.
        head = next((h for h in self._ranks if _label(h) == _label(left)), None)
        for name in (n for n in (*self._stated, *self._reduced) if n.head == head and n.body == right):
            self._shown.add(name if name in self._reduced else head)
        is_reduced = any(n.head == head and n.body == right for n in self._reduced)
        is_own = head is not None and (formula.lhs.is_Symbol or is_reduced)
        right = self._folded(right, self._ranks[head] if is_own else float("inf"))
        return self._finished(equal(left, right))

    def _paid(self, display: Callable[[object], sp.Basic | None]) -> dict[object, sp.Basic]:
        """The displays that are owed, each after those that it needs."""
        found: dict[object, sp.Basic] = {}
        seen: set[object] = set()
        while keys := [key for key in self._owed if key not in seen]:
            seen.update(keys)
            found = {key: x for key in keys if (x := display(key)) is not None} | found
        return found

    def reductions(self) -> list[Step]:
        """The definitions that have just been used in their reduced form, which no step has given."""
        found = self._paid(
            lambda k: self._definition(k) if isinstance(k, Name) and k not in self._shown else None
        )
        self._shown.update(found)
        return [Step("Together.", tuple(found.values()))] if found else []

    def introduction(self) -> list[Step]:
        """The names that the displays have used."""
        stated = {name.head: name for name in self._stated}
        found = self._paid(lambda key: self._definition(stated[key]) if key in stated else None)
        laws = [equal(name, law) for law, name in reversed(self._laws.items()) if name in self._owed]
        labels = {
            head: set(map(_label, x.args[1].atoms(sp.Symbol, AppliedUndef))) for head, x in found.items()
        }
        order = in_order(
            (h for h in stated if h in found), lambda a: (b for b in found if _label(b) in labels[a])
        )
        formulas = (*laws, *(found[head] for head in order))
        return [Step("The definitions.", formulas)] if formulas else []


def _label(node: sp.Basic) -> str | None:
    return str(node.name) if isinstance(node, sp.Symbol | AppliedUndef) and not node.is_Dummy else None


def _functions(model: Model) -> Iterator[Name]:
    for name, function in getattr(model, "macros", {}).items():
        arguments = tuple(sp.Dummy(x.name, **x.assumptions0) for x in function.variables)
        yield Name(sp.Function(name)(*arguments), model.bound(function(*arguments)), arguments)


def _definitions(model: Model) -> Iterator[Name]:
    """A model that has a preamble introduces its own names."""
    potential = {} if model.potential is None else {"potential": model.potential}
    for name, value in ({} if model.preamble else {**model.definitions, **potential}).items():
        is_formula = isinstance(value, sp.Expr) and value.free_symbols and not value.has(Shared)
        if is_formula and model.outputs.get(name, value) == value:
            yield Name(sp.Symbol(name, real=value.is_real or None), value)


def _reduced(name: Name) -> sp.Expr:
    is_plain = not name.arguments and not name.body.has(Total, Functional, Size)
    return reduce_expectations(name.body) if is_plain else name.body


def _is_telling(name: Name, head: sp.Expr) -> bool:
    """x² is found everywhere, so a function as plain as that is named only under a mean."""
    is_plain = name.body.is_rational_function(*name.arguments) and sp.count_ops(name.body) < 4
    return not name.arguments or not is_plain or bool(head.has(Bound))


def _is_identity(formula: sp.Basic) -> bool:
    """Whether it reads z = z. An output is another symbol than the unknown or the link of its name."""
    if not isinstance(formula, sp.Eq):
        return False
    names = {x.name if x.is_Symbol and not isinstance(x, Label) else x for x in formula.args}
    return len(names) == 1


def _said_once(steps: Sequence[Step], outputs: list[str]) -> Iterator[Step]:
    seen: set[tuple[object, ...]] = set()

    def sides(formula: sp.Basic) -> tuple[object, ...]:
        return tuple(_label(x) if x.is_Symbol and _label(x) else x for x in formula.args)

    for step in steps:
        kept = [f for f in step.formulas if not _is_identity(f)]
        new = [f for f in kept if (f.func, *sides(f)) not in seen]
        seen.update((f.func, *sides(f)) for f in kept)
        if step is steps[-1] and [sides(f)[0] for f in step.formulas] == outputs and len(new) < len(outputs):
            listed = f"s are {', '.join(outputs[:-1])} and" if outputs[1:] else " is"
            yield Step(f"The output{listed} {outputs[-1]}.", tuple(new))
        elif new or not step.formulas:
            yield Step(step.reason, tuple(kept))  # A system is shown whole.
