"""How a numerical reference gives up."""


class ConvergenceError(ArithmeticError):
    """A quadrature or a root search did not reach the working precision."""


class UnsupportedError(Exception):
    """The statement holds something that has no numerical reading here."""


class NoValueError(Exception):
    """The statement, as it is written, certainly has no value at this point."""


class WrongRootError(NoValueError):
    """The root that the engine chose is not the one that the statement asks for."""


class ClusterError(Exception):
    """The scheduler cannot be reached, or cannot run the work."""
