"""Names for the parts of a display that would be too long to read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.folding import Name
from resolvent.derive.language.display import OPAQUE, Mean, Variable, normal_pdf, rebuilt
from resolvent.derive.language.functions import normal_cdf
from resolvent.derive.language.matrices import Matrix
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import equal

# The characters of a display's text and of its LaTeX, beyond which its parts get names, and how many may.
LONGEST, LONGEST_LATEX, MAX_PARTS = 260, 310, 12
# LaTeX sets these at greater length than text does.
_MEANS = (Mean, Variable, normal_cdf, normal_pdf)


@lru_cache(maxsize=4096)
def _length(node: sp.Basic) -> int:
    """About the length of its text."""
    if not node.args or isinstance(node, OPAQUE):
        return len(text(node))
    between = 3 if node.is_Add else 1 if node.is_Mul or node.is_Pow else 2
    head = len(type(node).__name__) if isinstance(node, sp.Function) else 0
    return head + sum(_length(part) + between for part in node.args)


def is_long(formula: sp.Basic) -> bool:
    if _length(formula) < LONGEST / 3:
        return False
    return len(text(formula)) > LONGEST or (formula.has(*_MEANS) and len(latex(formula)) > LONGEST_LATEX)


def _unsigned(part: sp.Expr) -> sp.Expr:
    return -part if part.could_extract_minus_sign() else part


def _with(name: Name, node: sp.Basic) -> sp.Basic:
    if isinstance(node, sp.Expr) and (found := name.found_in(node)):
        head, join, rest = found
        return join(head, _with(name, rest))
    return rebuilt(node, lambda part: _with(name, part))


def _scores(formula: sp.Basic) -> list[sp.Expr]:
    """The long arguments of Φ and φ that recur."""
    calls = (x for x in sp.preorder_traversal(formula) if isinstance(x, normal_cdf | normal_pdf))
    counts = Counter(_unsigned(call.args[0]) for call in calls)
    return [u for u, times in counts.items() if times > 1 and sp.count_ops(u) > 1]


def _part(formula: sp.Basic) -> sp.Expr | None:
    """The part whose name saves most: a long one that recurs, and a whole bracket sooner than a term."""
    counts: Counter[sp.Expr] = Counter()
    terms: set[sp.Expr] = set()

    def visit(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.Expr) and not isinstance(node, Matrix) and node not in formula.args:
            counts[_unsigned(node)] += _unsigned(node) not in node.args
        if node.is_Add:
            terms.update(map(_unsigned, node.args))
            if _length(node) > LONGEST / 2 and len(node.args) > 3:
                counts[sp.Add(*node.as_ordered_terms()[: len(node.args) // 2])] += 1
        return rebuilt(node, visit)

    visit(formula)
    parts = [part for part in counts if _length(part) > 24 and part.free_symbols]
    parts = [part for part in parts if _length(part) < LONGEST and (counts[part] > 1 or _length(part) > 40)]
    parts.sort(key=lambda part: -(counts[part] ** 1.5) * (_length(part) - 8) / (2 if part in terms else 1))
    return next((part for part in parts if not is_long(equal("A1", part))), None)


class Parts:
    """The names given so far in one document, whose formulas and other names they avoid."""

    def __init__(self, formulas: Sequence[sp.Basic], names: Iterable[str]) -> None:
        used = (x.name for formula in formulas for x in formula.atoms(sp.Symbol, AppliedUndef))
        self._taken = {name.replace("_", "") for name in (*used, *names)}
        self._names: list[Name] = []

    def short(self, formula: sp.Basic) -> list[sp.Basic]:
        """The displays of the parts that get names, and then the formula in those."""
        displays: list[sp.Basic] = []
        for name in self._names:
            formula = _with(name, formula)
        scores = _scores(formula) if is_long(formula) else []
        while len(displays) < MAX_PARTS and (scores or is_long(formula)):
            stem, part = ("u", scores.pop(0)) if scores else ("A", _part(formula))
            if part is None or any(part == name.body for name in self._names):
                break
            label = next(f"{stem}{k}" for k in count(1) if f"{stem}{k}" not in self._taken)
            self._taken.add(label)
            variables = sorted((x for x in part.free_symbols if isinstance(x, Variable)), key=str)
            name = Name(sp.Function(label)(*variables) if variables else sp.Symbol(label), part)
            displays.append(equal(name.head, part))
            self._names.append(name)
            formula = _with(name, formula)
        return [*displays, formula]
