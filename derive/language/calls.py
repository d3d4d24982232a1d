"""Values that a formula takes from a computation of their own."""

from resolvent.derive.language.expectation import Expectation

# The nodes whose values take a quadrature or a root.
COSTLY: tuple[type, ...] = (Expectation,)
