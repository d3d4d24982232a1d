"""A sum of monomials as a formula, collected and with its coefficients factored."""

from collections import defaultdict
from collections.abc import Callable, Collection

import sympy as sp

from resolvent.derive.calculus.matrices.means.monomials import Alphabet, Sum, Word
from resolvent.derive.language import matrices as m

# The parts of the longest coefficient that is factored, and the terms of the longest sum that is.
_MAX_PARTS = 2000
_MAX_GROUPED = 200


def _factored(c: sp.Expr, larger: Collection[sp.Expr]) -> sp.Expr:
    """With n among the `larger` sizes, it holds n - d - 1 and not d - n + 1."""
    parts = []
    for part in sp.Mul.make_args(sp.factor(c) if c.count(sp.Basic) < _MAX_PARTS else c):
        base, k = part.as_base_exp()
        slopes = (sp.LC(base, size) for size in larger if base.has(size) and base.is_polynomial(size))
        is_turned = base.is_Add and k.is_Integer and next(slopes, sp.S.One).could_extract_minus_sign()
        parts += [(-base) ** k, sp.S.NegativeOne**k] if is_turned else [part]
    return sp.Mul(*parts)


def with_positive_factors(formula: sp.Basic, is_negative: Callable[[sp.Expr], bool]) -> sp.Basic:
    """With each factor turned that is a negative sum of sizes."""

    def turned(node: sp.Expr) -> sp.Expr:
        parts, sign = [], sp.S.One
        for part in sp.Mul.make_args(node):
            base, k = part.as_base_exp()
            is_turned = base.is_Add and k.is_Integer and not base.has(m.Matrix) and is_negative(base)
            parts.append((-base) ** k if is_turned else part)
            sign *= (-1) ** (k % 2) if is_turned else 1
        sums = [i for i, x in enumerate(parts) if x.is_Add and not is_negative(-x)]
        if sign < 0 and sums and not node.could_extract_minus_sign():
            parts[sums[0]], sign = -parts[sums[0]], sp.S.One
        return sp.Mul(sign, *parts)

    def rule(node: sp.Basic) -> sp.Basic:
        if not isinstance(node, m.Scaled):
            return turned(node)
        scalar, terms = node.scalar, [*map(m.unscaled, m.terms(node.matrix))]
        if scalar.could_extract_minus_sign() and any(
            c.could_extract_minus_sign() or is_negative(c) for c, _ in terms
        ):
            return m.scaled(-scalar, m.total([m.scaled(-c, x) for c, x in terms]))
        return m.scaled(*node.args)

    return formula.replace(lambda node: isinstance(node, sp.Mul | sp.Pow | m.Scaled), rule)


def _grouped(terms: list[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """The sum of coefficients times traces, with the factors that every coefficient has in front."""
    if not 1 < len(terms) <= _MAX_GROUPED:
        return sp.Add(*(c * traces for c, traces in terms))
    powers = [c.as_coeff_Mul()[1].as_powers_dict() for c, _ in terms]
    shared = {base: [each.get(base, sp.S.Zero) for each in powers] for base in powers[0]}
    whole = {
        base: sorted(map(sp.S, ks), key=abs)
        for base, ks in shared.items()
        if all(sp.S(k).is_Integer for k in ks)
    }
    common = sp.Mul(*(base ** ks[0] for base, ks in whole.items() if all(k * ks[0] > 0 for k in ks)))
    return common * sp.Add(*(c / common * traces for c, traces in terms))


def _stacked(alphabet: Alphabet, terms: dict[Word, sp.Expr], shape: m.Shape) -> m.Matrix | None:
    """The sum as a stack, if each term lies in one block."""
    cells: dict[tuple[int, int], dict[Word, sp.Expr]] = defaultdict(dict)
    layouts = set()
    whole = alphabet.identity(shape[0])
    for word, c in terms.items():
        if word == (whole,):
            continue
        heights, i = alphabet.columns.get(word[0], (shape[:1], 0))
        widths, j = alphabet.columns.get(alphabet.turned[word[-1]], (shape[1:], 0))
        inside = word[bool(heights[1:]) : len(word) - bool(widths[1:])]
        cells[i, j][inside or (alphabet.identity(heights[i]),)] = c
        layouts.add((heights, widths))
    if len(layouts) != 1 or len(heights + widths) == 2:
        return None
    if (whole,) in terms:
        if heights != widths:
            return None
        for i, one in enumerate(map(alphabet.identity, heights)):
            cells[i, i][(one,)] = cells[i, i].get((one,), 0) + terms[(whole,)]
    rows = (
        (_matrix(alphabet, cells[i, j], (h, w)) for j, w in enumerate(widths)) for i, h in enumerate(heights)
    )
    return m.Stack(*(sp.Tuple(*row) for row in rows))


def _matrix(alphabet: Alphabet, terms: dict[Word, sp.Expr], shape: m.Shape) -> m.Matrix:
    words = sorted(terms, key=lambda word: (word[0] in alphabet.identities, -len(word), word))
    parts = [m.scaled(terms[word], alphabet.spelt(word)) for word in words]
    return _stacked(alphabet, terms, shape) or (m.total(parts) if parts else m.Zero(*shape))


def written(alphabet: Alphabet, total: Sum, like: sp.Basic, larger: Collection[sp.Expr] = ()) -> sp.Basic:
    """A scalar, or a matrix in the shape of `like`."""
    factored = {c: _factored(c, larger) for c in set(total.values())}
    terms: dict[Word, list[tuple[sp.Expr, sp.Expr]]] = defaultdict(list)
    for monomial, c in total.items():
        if factored[c] != 0:
            terms[monomial.word].append((factored[c], sp.Mul(*alphabet.traced(monomial.traces))))
    if not isinstance(like, m.Matrix):
        return _grouped(terms[()])
    return _matrix(alphabet, {word: _grouped(parts) for word, parts in terms.items()}, like.shape)
