"""Laws that are built from others. A mean over one is written in means over those before any rule sees it."""

from typing import ClassVar

import sympy as sp

from resolvent.derive.language.laws import Discrete, Law, Requirement


class Mixture(Law):
    """Each of the laws with its weight."""

    keyword, typeset, parameters = "mixture", r"\mathrm{Mixture}", ("laws", "weights")

    @property
    def components(self) -> list[tuple[Law, sp.Expr]]:
        return list(zip(*self.args, strict=True))

    @property
    def facts(self) -> dict[str, bool]:  # type: ignore[override]
        first, *others = (law.facts for law in self.args[0])
        return first if all(facts == first for facts in others) else Law.facts

    def requirements(self) -> list[Requirement]:
        return Discrete([0] * len(self.args[1]), self.args[1]).requirements()


class Empirical(Law):
    """The entries of a vector, with equal weights. Its argument is the vector's Length."""

    keyword, typeset, parameters = "empirical", r"\mathrm{Empirical}", ("vector",)
    letters: ClassVar[str] = "sxyt"

    @property
    def facts(self) -> dict[str, bool]:  # type: ignore[override]
        return {self.args[0].vector.sign: True}

    def _sympystr(self, printer: sp.printing.StrPrinter) -> str:
        return f"{self.keyword}({printer._print(self.args[0].vector)})"

    def _latex(self, printer: sp.printing.StrPrinter) -> str:
        return rf"{self.typeset}\left({printer._print(self.args[0].vector)}\right)"
