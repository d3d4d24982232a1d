"""The parts of a plain module, as they are collected."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ExpressionPrinter
from resolvent.derive.backends.numpy.layout import WIDTH, Item, bracketed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.printer import Nested, Printer, Statement
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.shared import with_values

# What the printer calls a special function, and the function of SciPy that is the same.
_SPECIAL = {
    f"_{name}": f"special.{name}"
    for name in ("erf", "erfc", "erfcx", "ndtr", "expit", "gamma", "loggamma", "polygamma", "owens_t")
}


class NotPlainError(InputError):
    """The model cannot be written plainly and correctly."""

    def __init__(self, cause: str, advice: str = "") -> None:
        leave = "leave out --plain, for the default module."
        super().__init__(f"No plain module can be written: {cause}.\n{advice}{leave if advice else 'L' + leave[1:]}")


@dataclass
class Source:
    """The model's functions, and the body of `evaluate` that calls them."""

    printer: Printer
    is_complex: bool
    # Without its checks, `evaluate` gives NaN or nonsense where it would raise.
    checks: bool
    names: LocalNames = field(default_factory=LocalNames)
    functions: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    # The names that it takes from the runtime, and those that it binds to a function of SciPy.
    uses: set[str] = field(default_factory=set)
    aliases: dict[str, str] = field(default_factory=dict)

    def note(self, formulas: Iterable[sp.Basic]) -> None:
        """Provide the special functions that these formulas call."""
        for call in with_values(sp.Tuple(*formulas)).atoms(sp.Function):
            record = records.BY_CLASS.get(call.func)
            code = (record.code or "").partition("(")[0] if record else ""
            if code == "np.log1p" and self.is_complex:
                self.aliases["_log1p"] = "special.log1p"
            elif code in _SPECIAL:
                self.aliases[code] = _SPECIAL[code]
            elif code.startswith("_"):
                self.uses.add(f"_plain{code}")
                self.aliases[code] = f"_plain{code}"

    def fresh(self, name: str) -> str:
        """A name like this one that neither the module nor `evaluate` has yet."""
        return self.names[sp.Dummy(name)]

    def define(
        self,
        name: str,
        arguments: Sequence[sp.Symbol],
        returns: Nested,
        statements: Sequence[Statement] = (),
        printer: Printer | None = None,
    ) -> str:
        """Add a function, as `Printer.function` prints it, and return the name that it got."""
        name = self.fresh(name)
        self.note(map(sp.S, sp.flatten([returns])))
        self.functions.append((printer or self.printer).function(name, arguments, returns, statements))
        return name

    def text(self, formula: sp.Basic) -> str:
        """The formula as an expression inside `evaluate`."""

        def hoist(text: str) -> str:
            self.lines.append(f"    {(name := self.names.temporary())} = {text}")
            return name

        self.note([formula])
        return ExpressionPrinter(self.names.__getitem__, hoist, WIDTH - 24, False, False, False)(formula)

    def listed(self, symbols: Iterable[sp.Symbol]) -> list[str]:
        return [self.names[symbol] for symbol in symbols]

    def assign(self, targets: Sequence[str], function: str, arguments: Sequence[Item], as_list: bool) -> None:
        """`targets = function(*arguments)`, where the function gives a list or one value."""
        left = f"[{targets[0]}]" if as_list and len(targets) == 1 else ", ".join(targets)
        if len(left) > WIDTH // 2:
            *opening, left = bracketed("[", targets, "]" + " " * WIDTH)
            self.lines += opening
        self.lines += bracketed(f"{left.strip()} = {function}(", arguments, ")")

    def refuse(self, test: str, message: str, error: str = "ValueError") -> None:
        """Raise if the test holds. `message` is Python."""
        if self.checks:
            self.lines += [f"    if {test}:", *bracketed(f"raise {error}(", [message], ")", 8)]


def literal(sentence: str) -> str:
    return '"' + sentence.encode("unicode_escape").decode().replace('"', '\\"') + '"'
