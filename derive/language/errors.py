"""The ways in which Resolvent refuses. Each message names the cause and what to do next."""


class ResolventError(Exception):
    """Base of every error that Resolvent raises on purpose."""


class InputError(ResolventError, ValueError):
    """The problem as stated has no answer, or cannot be read. The command line exits with 2."""


class RootError(InputError):
    """The equations have no root in the unknowns' domains, or several."""


class UndefinedError(InputError):
    """A quantity does not exist at this point: a pole, or a divergent expectation."""


class DivergenceError(UndefinedError):
    """An expectation diverges."""


class BeyondMethod(Exception):
    """A statement is beyond one method of proof or its budget. The caller goes on to another."""


class NoRuleError(InputError, BeyondMethod):
    """A computation met a matrix kind or operation that it has no rule for."""


class TimeLimitError(InputError):
    """A step ran past the time limit."""


class PrecisionError(ResolventError, ArithmeticError):
    """The digits asked for could not be established. The command line exits with 1."""


class WorkLimitError(TimeLimitError):
    """An attempt used up the work that it was allowed."""
