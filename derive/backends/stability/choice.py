"""The best of the candidates for each part of a formula that loses digits."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.stability.candidates import SERIES, Candidate, candidates, is_small
from resolvent.derive.backends.stability.near_zero import near_zero
from resolvent.derive.backends.stability.nodes import (
    Restriction,
    either,
    is_settled,
    lost_conditions,
    rebuilt,
    restrictions,
    series,
)
from resolvent.derive.backends.stability.rounding import ROUNDING, Rounding, UnmeasurableError, is_beyond
from resolvent.derive.language.forms import defined_where, is_undefined
from resolvent.derive.language.model import Parameter
from resolvent.derive.language.records import FAST

# A bound of this many roundings is left alone. So is one within a factor of the best candidate's.
ENOUGH, _FACTOR = 100, 32
_DEPTH, _FOLLOWED = 3, 3
# The operations in all the candidates that may be measured. A clock would make the choice vary.
_BUDGET = 8000


class Form(NamedTuple):
    formula: sp.Expr
    rules: tuple[str, ...] = ()


def cost(formula: sp.Basic) -> int:
    """Passes over an array. A function takes several, and a part that occurs twice is computed once."""

    def own(node: sp.Basic) -> int:
        if node.is_Atom or isinstance(node, grouped):
            return 0
        if node.is_Add or node.is_Mul:
            return len(node.args) - 1
        if node.is_Pow:
            return 1 if node.exp in (-1, 2) else 2 if node.exp in (sp.S.Half, -sp.S.Half, -2) else 12
        if isinstance(node, either | sp.Piecewise):
            return 6
        return 8 if isinstance(node, sp.Function) and not isinstance(node, sp.Abs) else 1

    return sum(map(own, formula.atoms(sp.Basic) | {formula}))


def _cancels_far_out(total: sp.Add) -> bool:
    return sum(term.has(*FAST) for term in total.args) > 1


def _until_refused(found: Iterable[Candidate]) -> Iterator[Candidate]:
    """SymPy refuses some formulas that a rule tries, such as the maximum of a value that is undefined."""
    with suppress(TypeError, ValueError, sp.PolynomialError):
        yield from found


class Chooser:
    """Rewrites formulas by their bounds at the points of `rounding`."""

    def __init__(self, rounding: Rounding, parameters: Sequence[Parameter]) -> None:
        self._rounding, self._parameters = rounding, parameters
        self._known: dict[sp.Basic, tuple[int, Form]] = {}
        self._budget = _BUDGET

    def __call__(self, formula: sp.Expr, others: Iterable[Candidate] = ()) -> Form:
        """`others` are further forms of the whole formula."""
        return self._improved(formula, _DEPTH, others)

    def cure(self, formula: sp.Expr) -> Form:
        """After a shorter search: a form that loses no digits anywhere, or else the formula itself."""
        form = self._improved(formula, 1)
        return form if self._is_good(form.formula) else Form(formula)

    def _loss(self, formula: sp.Expr) -> Any:
        rounding = self._rounding
        return np.maximum(rounding.relative(formula), rounding.doubt(formula))

    def _is_good(self, formula: sp.Expr) -> bool:
        """A large exponential has a large error in any form, but a sum of them may yet be avoided."""
        is_steep = formula.has(*FAST) and not any(_cancels_far_out(total) for total in formula.atoms(sp.Add))
        growth = np.abs(self._rounding.value(formula).e).clip(0, 5000) * is_steep
        return not (self._loss(formula) > ENOUGH + 4 * growth).any()

    def _improved(self, node: sp.Expr, depth: int, others: Iterable[Candidate] = ()) -> Form:
        if not node.args or not node.free_symbols:
            return Form(node)
        if node not in self._known or self._known[node][0] < depth:
            self._known[node] = depth, self._searched(node, depth, others)
        return self._known[node][1]

    def _with_better_parts(self, form: Form, depth: int) -> Form:
        rules = [*form.rules]

        def part(node: sp.Basic) -> sp.Basic:
            if not isinstance(node, sp.Expr):
                return rebuilt(node, part)
            better = self._improved(node, depth)
            rules.extend(better.rules)
            return better.formula

        node = form.formula
        better = Form(rebuilt(node, part), tuple(dict.fromkeys(rules)))
        if better.formula == node or isinstance(node, sp.Piecewise):
            return better
        # SymPy may have cancelled a new part against an old one, and a pole with it.
        loose = node.func(*map(part, node.args), evaluate=False)
        lost = lost_conditions(loose, better.formula, frozenset())
        return form if lost is None else self._in_domain(better, self._unsettled(lost))

    def _unsettled(self, conditions: list[Restriction]) -> list[Restriction]:
        return [condition for condition in conditions if not is_settled(condition, self._parameters)]

    def _searched(self, node: sp.Expr, depth: int, others: Iterable[Candidate]) -> Form:
        if self._is_good(node):
            return Form(node)
        if isinstance(node, either):
            return self._with_better_branches(node, depth)
        plain = self._with_better_parts(Form(node), depth)
        forms = [Form(node), plain]
        is_done = isinstance(node, sp.Piecewise) or (not node.is_Add and self._is_good(plain.formula))
        # The last of the budget is kept for parts of the formula itself, before those of its candidates.
        if depth and self._budget > (0 if depth == _DEPTH else _BUDGET // 2) and not is_done:
            forms += self._by_rules(node, depth, others, forms)
            if plain.formula.is_Add and not self._is_good(self._ranked(forms)[0].formula):
                forms += self._switched(plain, self._ranked(forms[1:], keep=True)[:_FOLLOWED])
            best = self._ranked(forms)[0]
            # If a series is needed at all, that of the sum as it stands is the simplest.
            if (
                node.is_Add
                and is_small(node)
                and (best.formula.has(series) or not self._is_good(best.formula))
            ):
                forms += self._with_series(node, [plain, best])
        return self._ranked(forms)[0]

    def _by_rules(
        self, node: sp.Expr, depth: int, others: Iterable[Candidate], known: list[Form]
    ) -> list[Form]:
        """The candidates. Unless one is good as it stands, the best few are rewritten in their turn."""
        raw = self._valid(node, chain(others, candidates(node)))
        forms = [self._in_domain(form, conditions) for form, conditions in raw.items()]
        if not self._is_good(self._ranked([*known, *forms])[0].formula):
            for form in self._ranked([Form(node), *raw], keep=True)[:_FOLLOWED]:
                better = self._improved(form.formula, depth - 1)
                forms.append(self._in_domain(Form(better.formula, form.rules + better.rules), raw[form]))
        return forms

    def _with_series(self, total: sp.Expr, far: list[Form]) -> list[Form]:
        found = (Candidate(series(margin, near, total), SERIES, True) for margin, near in near_zero(total))
        switches = [form.formula for form in self._valid(total, found) if isinstance(form.formula, series)]
        return [Form(series(*x.args[:2], f.formula), (SERIES, *f.rules)) for x in switches for f in far]

    def _with_better_branches(self, node: either, depth: int) -> Form:
        """Each branch is judged only where it is taken."""
        is_first = self._rounding.value(node.args[0]).m > 0
        branches = []
        for branch, taken in zip(node.args[1:], (is_first, ~is_first), strict=True):
            columns = {x: column[taken] for x, column in self._rounding.columns.items()}
            inner = Chooser(Rounding(columns, self._rounding.named), self._parameters)
            inner._budget = self._budget
            branches.append(inner._improved(branch, depth) if taken.any() else Form(branch))
            self._budget = inner._budget
        return Form(
            node.func(node.args[0], *(b.formula for b in branches)), sum((b.rules for b in branches), ())
        )

    def _switched(self, plain: Form, forms: list[Form]) -> list[Form]:
        """Each form for where the sum cancels, with the sum itself elsewhere."""
        term, total = (sp.Abs(x, evaluate=False) for x in (plain.formula.args[-1], plain.formula))
        return [
            Form(either(term - 4 * total, f.formula, plain.formula), f.rules + plain.rules) for f in forms
        ]

    def _valid(self, node: sp.Expr, found: Iterable[Candidate]) -> dict[Form, list[Restriction]]:
        """Those that agree with the node within the bounds of both, with the conditions that each needs."""
        rounding, valid, seen = self._rounding, {}, {node}
        for form, rule, has_same_domain, spared in _until_refused(found):
            if form in seen or (is_undefined(form) and not form.has(sp.Piecewise)):
                continue
            seen.add(form)
            self._budget -= sp.count_ops(node) + sp.count_ops(form)
            lost = [] if has_same_domain else lost_conditions(node, form, spared)
            try:
                slack = (rounding.error(node) + rounding.error(form)) * (64 * ROUNDING)
                is_sure = np.maximum(self._loss(node), self._loss(form)) < 1e12
                is_sure &= ~is_beyond(rounding.value(node)) & ~is_beyond(rounding.value(form))
                differs = is_sure & (abs(rounding.value(node) - rounding.value(form)) > slack)
            except UnmeasurableError:
                continue
            if lost is not None and not differs.any():
                valid[Form(form, (rule,))] = self._unsettled(lost)
        return valid

    def _in_domain(self, form: Form, conditions: list[Restriction]) -> Form:
        """The form, with no value where the node has none."""
        margins = [(self._improved(margin, 1).formula, relation) for margin, relation in conditions]
        tests = [
            relation(margin, 0, evaluate=False)
            for margin, relation in margins
            if relation is not sp.Ne or not restrictions(1 / margin) <= restrictions(form.formula)
        ]
        return Form(defined_where(form.formula, sp.And(*tests)), form.rules) if tests else form

    def _ranked(self, forms: list[Form], keep: bool = False) -> list[Form]:
        """The most accurate first, and of those the cheapest. With `keep`, the first is only a yardstick."""
        losses = [self._loss(form.formula) for form in forms]
        best = reduce(np.fmin, losses)
        # Next to a zero of the formula every form is poor, and a constant factor between them is no matter.
        allowed = np.where(best * 4 < ENOUGH, ENOUGH, best * _FACTOR)
        # A form with no value where another has a sure one has lost all its digits.
        counts = best < 1e15

        def rank(k: int) -> tuple[float, int, int]:
            excess = np.log2(np.clip(np.nan_to_num(losses[k], nan=np.inf)[counts] / allowed[counts], 1, 1e15))
            return round(2 * np.log2(1 + excess.sum())), cost(forms[k].formula), len(forms[k].rules)

        return [forms[k] for k in sorted(range(keep, len(forms)), key=rank)]
