"""The laws of scalar powers, roots, absolute values and exponentials, on the atoms of the letter algebra."""

from collections.abc import Iterator
from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.exponents import natural_terms, whole_terms
from resolvent.derive.calculus.matrices.letters import Algebra, is_whole, rotations
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum, with_signs
from resolvent.derive.language import matrices as m


class ScalarLaws(Algebra):
    def _rotated(self, word: str) -> Iterator[m.Matrix]:
        return (self.spelt(turn) for turn in rotations(word))

    def signed(self, value: Ratio) -> sp.Expr:
        """The value, with a symbol of the right sign for each trace and determinant."""
        shown, turned = self.field.shown(value), {}
        for word in self.traces:
            if shown.has(trace := m.Trace(self.spelt(word))):
                with suppress(StopIteration):
                    turned[trace] = m.Trace(next(filter(has_nonnegative_spectrum, self._rotated(word))))
        return with_signs(shown.xreplace(turned))

    def _plain_root(self, base: Ratio) -> Ratio:
        number = self.field.shown(base)
        if number.is_Rational and (root := sp.sqrt(number)).is_Rational:
            return self.field.number(root.p, root.q)
        root = super().power(base, sp.S.Half, sp.S.One)
        if self.field.is_nonzero(base):
            self.field.assume_nonzero(root)
        return root

    def _root(self, base: Ratio) -> Ratio:
        """The factors that are not negative leave the root one by one, and a real square as its modulus."""
        outside = inside = self.field.one
        for factor, count in self.field.factors(base):
            sign = self.signed(factor)
            if sign.is_nonpositive and sign != -1:
                factor, sign, inside = -factor, -sign, -inside if count % 2 else inside
            if sign.is_nonnegative:
                outside *= factor ** (count // 2) * (self._plain_root(factor) if count % 2 else factor**0)
            elif sign.is_real and sign != -1:
                pairs = int(count / 2)
                outside *= self._plain_root(factor**2) ** pairs if pairs else factor**0
                inside *= factor ** (count - 2 * pairs)
            else:
                inside *= factor**count
        return outside * self._plain_root(inside)

    def _whole_power(self, base: Ratio, exponent: sp.Expr) -> Ratio | None:
        if exponent.is_negative:
            self.field.assume_nonzero(base)
        split = natural_terms(exponent) or (whole_terms(exponent) if self.field.divides(base) else None)
        if split is None or not base:
            return None if split is None or not split[1] else base
        terms, number = split
        result = base**number
        for term, count in terms.items():
            result *= self.field.power(base, term) ** count
        return result

    def power(self, base: Ratio, exponent: sp.Expr, meaning: sp.Expr) -> Ratio:
        if exponent.is_Rational and exponent.q == 2 and base:
            if exponent < 0:
                self.field.assume_nonzero(base)
            root = self._root(base)
            if exponent < 0:
                self.field.assume_nonzero(root)
            return root ** int(exponent.p)
        if exponent.is_Rational:
            return base if not base and exponent > 0 else super().power(base, exponent, meaning)
        if is_whole(exponent) and self.field.divides(base):
            return super().power(base, exponent, meaning)
        value = self._whole_power(base, exponent)
        return super().power(base, exponent, meaning) if value is None else value

    def exponential(self, value: Ratio) -> Ratio:
        """A product over the terms of the exponent, so that exp(a + b) is exp(a)·exp(b)."""
        result = self.field.one
        for count, term in self.field.terms(value):
            atom = self.field.atom((sp.exp, term.key), sp.exp(self.field.shown(term)))
            self.field.assume_nonzero(atom)
            result *= atom**count
        return result

    def scalar(self, node: sp.Expr) -> Ratio:
        if isinstance(node, sp.exp) or node == sp.E:
            return self.exponential(self.scalar(node.as_base_exp()[1]))
        if isinstance(node, sp.Abs) and with_signs(node.args[0]).is_real:
            return self.power(self.scalar(node.args[0]) ** 2, sp.S.Half, node)
        return super().scalar(node)
