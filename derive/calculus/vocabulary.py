"""The names that a model's author gave: to functions, definitions, and the variables of means."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.folding import Name
from resolvent.derive.calculus.settled import settled
from resolvent.derive.language.display import Variable, upwards
from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.derive.language.expectation import Bound, Expectation, Local, outer_means
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import Functional, Size
from resolvent.derive.language.model import Model, Parameter, State, Unknown
from resolvent.derive.language.naming import Label
from resolvent.derive.language.operators import Substitution, Total
from resolvent.derive.language.proximal import Moreau, Prox
from resolvent.derive.language.shared import Shared
from resolvent.derive.language.steps import Step
from resolvent.derive.language.sums import Lattice


def _expanded(formula: sp.Expr) -> sp.Expr:
    """A function may have an expansion only at the arguments that it is given."""
    try:
        return expanded(formula)
    except InputError as error:
        if isinstance(error, TimeLimitError):
            raise
        return formula


def _depth(mean: Expectation) -> int:
    """How many means stand inside one another, from this one down."""
    return 1 + max(map(_depth, outer_means(sp.Tuple(*mean.args))), default=0)


def _keys(mean: Expectation) -> list[object]:
    """From the most telling to the least."""
    return [mean, (mean.law, len(mean.variables), _depth(mean)), (mean.law, len(mean.variables))]


def apart(wanted: Iterable[tuple[sp.Symbol, str]], scope: sp.Basic) -> dict[sp.Symbol, Variable]:
    """A symbol for each variable, under the name wanted unless something else in the scope has that."""
    taken = {x.name for x in scope.atoms(sp.Symbol, AppliedUndef) if not isinstance(x, Bound)}
    renamed = {}
    for x, name in wanted:
        options = chain([name, x.name], (f"{name}{k}" for k in count(1)))
        renamed[x] = Variable(next(n for n in options if n not in taken), real=True)
        taken.add(renamed[x].name)
    return renamed


class Vocabulary:
    """`stated` has each name as written, `reduced` its closed form, and `forms` all that it may become."""

    def __init__(self, model: Model) -> None:
        self._model, states = model, model.recursion.states if model.recursion else ()
        declared: list[Parameter | Unknown | State] = [*model.parameters, *model.unknowns, *states]
        self._domains = {x.symbol: x.domain for x in declared}
        self._states = {state.name: state.symbol for state in states}
        self._trees = [tree for whole in model.written.values() for tree in whole.walk()]
        self.written = {tree.meaning for tree in self._trees}
        self.laws = {self.plain(law): sp.Symbol(name) for name, law in model.laws.items()}

        names = [*self._functions(), *self._definitions()]
        self.stated = {name.head: self._as(name, name.body) for name in names}
        # A name is defined only by shorter ones, so that none goes round in a circle.
        self.ranks = {n.head: k for k, n in enumerate(sorted(names, key=lambda n: sp.count_ops(n.body)), 1)}
        opened = [replace(n, body=_expanded(n.body)) for n in (*names, *self._proximal(names))]
        others = [self._as(n, body) for n in opened for body in (n.body, unfold(n.body))]
        self.reduced: list[Name] = []
        for name in opened:
            if name.head.is_Symbol and not name.body.has(Total, Functional, Size, Substitution):
                rules: list[Step] = []
                form = self._as(name, reduce_expectations(name.body, rules))
                # With no rule, only constants have moved, which needs no display.
                (self.reduced if rules else others).append(form)
        forms = dict.fromkeys([*self.stated.values(), *others, *self.reduced])
        self.forms = sorted((n for n in forms if not n.body.is_Atom), key=lambda n: -sp.count_ops(n.body))
        self._letters, self._free = self._variables()

    def plain(self, formula: sp.Basic) -> sp.Basic:
        """Without the cases that the domains settle, and with one symbol for what reads as one."""

        def rule(node: sp.Basic) -> sp.Basic:
            # A recursion's step has symbols of its own for the states.
            return (
                self._states.get(node.name, node) if type(node) is sp.Dummy else settled(node, self._domains)
            )

        return upwards(formula, rule)

    def letters(self, mean: Expectation) -> Iterable[tuple[sp.Symbol, str]]:
        """Each variable with its name. A derived mean takes those of a written one over the same law."""
        # A transform that a step introduces is none of the author's means.
        found = (self._letters[key] for key in _keys(mean) if key in self._letters and not mean.has(Label))
        return zip(mean.variables, next(found, [x.name for x in mean.variables]), strict=True)

    def letter(self, x: sp.Symbol) -> str:
        """The name of a mean's variable, in a step about a part of its integrand."""
        names = self._free.get(x, set())
        return str(next(iter(names)) if len(names) == 1 else x.name)

    def _as(self, name: Name, body: sp.Expr) -> Name:
        return Name(self.plain(name.head), self.plain(body), name.arguments)

    def _functions(self) -> Iterator[Name]:
        for name, function in self._model.macros.items():
            arguments = tuple(Local(x.name, **x.assumptions0) for x in function.variables)
            yield Name(sp.Function(name)(*arguments), function(*arguments), arguments)

    def _definitions(self) -> Iterator[Name]:
        """A model that has a preamble introduces its own names."""
        model = self._model
        written = {tree.data: model.bound(tree.meaning) for tree in self._trees if tree.head == "defined"}
        values = {name: written.get(name, value) for name, value in model.definitions.items()}
        values |= {} if model.potential is None else {"potential": model.potential}
        for name, value in values.items() if not model.preamble else ():
            is_formula = isinstance(value, sp.Expr) and not value.is_number and not value.has(Shared)
            if is_formula and model.outputs.get(name, value) == value:
                yield Name(sp.Symbol(name, real=value.is_real or None), value)

    def _proximal(self, names: list[Name]) -> Iterator[Name]:
        """Each prox and envelope, as a function of its point."""
        meanings = (
            tree.meaning for tree in self._model.written.values() if isinstance(tree.meaning, sp.Expr)
        )
        nodes = sp.Tuple(*meanings, *(name.body for name in names)).atoms(Prox, Moreau)
        x, t = Local("x", real=True), Local("t", positive=True)
        for node in dict.fromkeys(self.plain(n.func(n.args[0], t, x)) for n in sp.ordered(nodes)):
            yield Name(node, node, (t, x))

    def _variables(self) -> tuple[dict[object, list[str]], dict[sp.Symbol, set[str]]]:
        letters: dict[object, list[str]] = {}
        means: list[Expectation] = []
        for tree in (
            t for t in self._trees if t.head in ("mean", "series") and isinstance(t.meaning, sp.Expr)
        ):
            names = [x.partition("#")[0] for x in (tree.data if tree.head == "mean" else [tree.data])]
            meaning = self._model.bound(tree.meaning)
            forms = (mean for x in (meaning, _expanded(meaning)) for mean in outer_means(self.plain(x)))
            for mean in (mean for mean in forms if len(mean.variables) == len(names)):
                # An empirical law is a sum over the indices, not over the values.
                if isinstance(mean.law, Lattice) == (tree.head == "series"):
                    means += sp.ordered(mean.atoms(Expectation))
                    letters = dict.fromkeys(_keys(mean), names) | letters
        self._letters, free = letters, dict[sp.Symbol, set[str]]()
        for x, name in (pair for mean in means for pair in self.letters(mean)):
            free.setdefault(x, set()).add(name)
        return letters, free
