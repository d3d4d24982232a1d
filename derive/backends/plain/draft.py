"""The parts of a plain module, as they are collected."""

from collections.abc import Iterable, Sequence

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ExpressionPrinter
from resolvent.derive.backends.numpy.layout import WIDTH, Item, bracketed, packed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.stages import is_complex
from resolvent.derive.backends.statements import Statement, Value
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation

# How a plain module spells the special functions of the runtime.
_IN_SCIPY = ("erf", "erfc", "erfcx", "ndtr", "expit", "gamma", "loggamma", "polygamma", "owens_t", "log1p")
_SPELLING = {f"_{name}": f"special.{name}" for name in _IN_SCIPY}
_SPELLING |= {f"_{name}": f"_plain_{name}" for name in ("atan2", "lambertw", "binomial")}
_SPELLING |= {f"_{name}": f"_plain_{name}" for name in ("log_ndtr", "inverse_mills", "mills_gap", "log_cosh")}


class NotPlainError(InputError):
    """The model cannot be written plainly and correctly."""

    def __init__(self, cause: str, advice: str = "") -> None:
        remedy = f"{advice}, or leave" if advice else "Leave"
        super().__init__(
            f"No plain module can be written: {cause}.\n{remedy} out --plain for the default one."
        )


class Names(LocalNames):
    """The names of the module and of `evaluate`, whose arguments keep theirs even if Python has them too."""

    def __init__(self) -> None:
        super().__init__()
        self._taken |= {"Any", "NamedTuple"}

    def bind(self, symbol: sp.Symbol, name: str) -> None:
        self._names[symbol] = name
        self._taken.add(name)


class Draft:
    """The model's functions, and the body of `evaluate` that calls them.

    Without its `checks`, `evaluate` gives NaN or nonsense where it would raise.
    """

    def __init__(self, kernel: Kernel, checks: bool) -> None:
        self.is_complex, self.checks = is_complex(kernel), checks
        # The parameters that lie above the real axis.
        self.upper = [parameter.symbol for parameter in kernel.parameters if parameter.domain.kind == "upper"]
        named = {stable_form(v): name for v, name in kernel.names.items() if not v.has(Expectation)}
        self.printer = Printer(False, self.is_complex, named, spelling=self.use)
        self.names = Names()
        self.functions: list[str] = []
        self.lines: list[str] = []
        # The names that it takes from the runtime and from SciPy.
        self.uses: set[str] = set()

    def use(self, name: str) -> str:
        self.uses.add(name := _SPELLING.get(name, name))
        return name

    def fresh(self, name: str) -> str:
        """A name like this one that neither the module nor `evaluate` has yet."""
        return self.names[sp.Dummy(name)]

    def define(
        self,
        name: str,
        arguments: Sequence[sp.Symbol],
        returns: Value,
        statements: Sequence[Statement] = (),
        printer: Printer | None = None,
    ) -> str:
        """Add a function, as `Printer.function` prints it, and return the name that it got."""
        name = self.fresh(name)
        self.functions.append((printer or self.printer).function(name, arguments, returns, statements).text)
        return name

    def text(self, formula: sp.Basic) -> str:
        """The formula as an expression inside `evaluate`."""

        def hoist(text: str) -> str:
            self.lines.append(f"    {(name := self.names.temporary())} = {text}")
            return name

        return ExpressionPrinter(
            self.names.__getitem__, hoist, WIDTH - 24, False, False, False, self.use, {}
        )(formula)

    def listed(self, symbols: Iterable[sp.Symbol]) -> list[str]:
        return [self.names[symbol] for symbol in symbols]

    def assign(self, targets: Sequence[str], function: str, arguments: Sequence[Item], as_list: bool) -> None:
        """`targets = function(*arguments)`, where the function gives a list or one value."""
        left = f"[{targets[0]}]" if as_list and len(targets) == 1 else ", ".join(targets)
        if len(left) > WIDTH // 2:
            *opening, left = bracketed("[", targets, "]" + " " * WIDTH)
            self.lines += opening
        self.lines += packed(f"{left.strip()} = {function}(", arguments, ")")

    def refuse(self, test: str, message: str, error: str = "ValueError") -> None:
        """Raise if the test holds. `message` is Python."""
        if self.checks:
            self.lines += [f"    if {test}:", *packed(f"raise {error}(", [message], ")", 8)]
