"""One record for each law of an expectation. The rules and the back ends ask the record, never its class."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import at_zeros, factored
from resolvent.derive.language.functions import log1p, loggamma, polygamma, unfold
from resolvent.derive.language.printing import text

# A margin, its relation to 0, and what is wrong if that does not hold.
Requirement = tuple[sp.Expr, type[sp.Rel], str]
WHOLE_LINE = (-float("inf"), -4, 0, 4, float("inf"))


class Chart(NamedTuple):
    """Apart from the atoms, E f = ∫ f(position)·weight dt between the outer `points`."""

    position: sp.Expr
    weight: sp.Expr
    # The first cells of the quadrature. An infinite one has to start at a point of modulus 1 or more.
    points: tuple[float, ...]
    # The inverse of `position`, in the same symbol. Only a law on the whole line needs it.
    inverse: sp.Expr | None = None


class Tails(NamedTuple):
    """On both sides the density falls like |x|^(-power)·exp(-rate·|x|)."""

    rate: sp.Expr
    power: sp.Expr


class Share(sp.Function):
    """x/(x + rest) for nonnegative arguments: it stays in [0, 1] where both vanish."""


class Integrand(NamedTuple):
    """What a law needs to know of an integrand, to differentiate its mean."""

    f: sp.Expr
    x: sp.Symbol
    # Gives ∂f/∂x, with a delta at each jump.
    slope: Callable[[], sp.Expr]
    # From a formula in x and a place, the formula's value there, which is its limit if it needs one.
    at: Callable[[sp.Expr, sp.Expr], sp.Expr]


class Law(sp.Basic):
    """A probability law. Its arguments are its parameters."""

    # Its name in a file and in LaTeX, and the names of its arguments.
    keyword: ClassVar[str]
    typeset: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    # The arguments when none is given, and the names that can stand in place of one.
    defaults: ClassVar[tuple[int, ...]] = ()
    alternatives: ClassVar[tuple[str, ...]] = ()
    # What its variables are called, in order of preference, and what SymPy may assume of them.
    letters: ClassVar[str] = "xyst"
    facts: ClassVar[dict[str, bool]] = {"real": True}
    # The function in runtime/laws.py that takes a mean over its standard form.
    quadrature: ClassVar[str | None] = None

    def __new__(cls, *arguments: Any) -> Self:
        law: Self = super().__new__(cls, *map(_nested, arguments or cls.defaults))
        return law

    @classmethod
    def stated(cls, given: dict[str, Any]) -> "Law":
        """The law with these arguments, by name. Raises InputError if they do not define one."""
        if (given or not cls.defaults) and (missing := [x for x in cls.parameters if x not in given]):
            raise InputError(f"{cls.keyword} needs its {missing[0]}")
        return cls(*(given[name] for name in cls.parameters if given))

    def requirements(self) -> list[Requirement]:
        """What must hold of the parameters."""
        return []

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        """The ends of the interval that carries the density."""
        return -sp.oo, sp.oo

    @property
    def tails(self) -> Tails | None:
        """Its tails, if they are heavier than normal."""
        return None

    @property
    def centre(self) -> sp.Expr | None:
        """The point about which it is symmetric, if it is."""
        return None

    @property
    def point_masses(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The place and the mass of each atom."""
        return []

    @property
    def anchors(self) -> list[sp.Expr]:
        """Where its mass ends or gathers. A mean changes quickly as a kink sweeps past these."""
        ends = [end for end in self.support if not end.is_infinite] or [sp.S.Zero]
        return [*(place for place, _ in self.point_masses), *ends]

    def density(self, x: sp.Expr) -> sp.Expr:
        """The density, which is 0 outside the support unless it is constant. With only atoms it is 0."""
        raise InputError(f"{self} has no density in one variable.")

    def chart(self, t: sp.Symbol) -> Chart:
        """A change of variable that leaves a smooth weight, on an interval or with Gaussian tails."""
        raise InputError(f"Expectations over {self} cannot be evaluated to high precision.")

    @property
    def standard(self) -> tuple[sp.Expr, sp.Expr, "Law"]:
        """A location, a scale and a standard law, such that this is the law of location + scale·x."""
        return sp.S.Zero, sp.S.One, self

    @property
    def shape(self) -> dict[str, sp.Expr]:
        """The arguments that its standard form keeps. A law with defaults is standard at those."""
        return {} if self.defaults else dict(zip(self.parameters, self.args, strict=False))

    def moment(self, k: int) -> sp.Expr:
        """E xᵏ, where that exists."""
        raise InputError(f"The moments of {self} are not tabulated.")

    def stieltjes_quadratic(self, z: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """The coefficients of m², m and 1 in the equation that m(z) = E 1/(x - z) solves, if there is one."""
        return None

    def misses_atoms(self, pole: sp.Expr) -> sp.Basic:
        """The condition that a pole meets neither an atom nor a pole of the density."""
        return sp.true

    def degeneracies(self, switch: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
        """Formulas that vanish where the density may jump or collapse on the kink at switch = 0."""
        return []

    @property
    def kinks(self) -> list[sp.Expr]:
        """The places inside the support where the density is continuous but has no derivative."""
        return []

    def sensitivity(self, integrand: Integrand, parameter: sp.Symbol) -> sp.Expr:
        """An integrand whose mean is the derivative of the mean as the law alone moves with the parameter."""
        location, scale, standard = self.standard
        if standard.has(parameter):
            raise InputError(f"A mean over {self} cannot be differentiated in {parameter}.")
        velocity = location.diff(parameter) + scale.diff(parameter) * (integrand.x - location) / scale
        return velocity * integrand.slope()

    def _sympystr(self, printer: Any) -> str:
        return f"{self.keyword}({_listed(self.args, printer, '[{}]')})"

    def _latex(self, printer: Any) -> str:
        return rf"{self.typeset}\left({_listed(self.args, printer, '({})')}\right)"


def _nested(part: Any) -> sp.Basic:
    return sp.Tuple(*map(_nested, part)) if isinstance(part, list | tuple) else sp.S(part)


def _listed(parts: Sequence[sp.Basic], printer: Any, brackets: str) -> str:
    """Nested lists. The mean and variance of one normal variable need no brackets."""

    def shown(part: sp.Basic) -> str:
        return (
            brackets.format(", ".join(map(shown, part)))
            if isinstance(part, sp.Tuple)
            else printer._print(part)
        )

    match parts:
        case (sp.Tuple(args=(mean,)), sp.Tuple(args=(sp.Tuple(args=(variance,)),))):
            parts = (mean, variance)
    return ", ".join(map(shown, parts))


class Gaussian(Law):
    """The two laws that can have several variables. They have rules of their own."""

    keyword, typeset, parameters, letters = "normal", r"\mathcal{N}", ("mean", "variance"), "zwyux"


class StandardNormal(Gaussian):
    """Independent standard normals, one for each variable of the expectation."""

    quadrature, centre = "_normal_mean", sp.S.Zero

    def density(self, x: sp.Expr) -> sp.Expr:
        return sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)

    def chart(self, t: sp.Symbol) -> Chart:
        return Chart(t, self.density(t), WHOLE_LINE, t)


class Normal(Gaussian):
    """Normal(mean, covariance), with one entry and one row for each variable of the expectation."""

    @property
    def mean(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[0])

    @property
    def covariance(self) -> sp.ImmutableMatrix:
        return sp.ImmutableMatrix([list(row) for row in self.args[1]])

    def marginal(self, kept: Sequence[int]) -> "Normal":
        """The law of the variables at these places, in this order."""
        return Normal([self.mean[i] for i in kept], [[self.args[1][i][j] for j in kept] for i in kept])

    def requirements(self) -> list[Requirement]:
        matrix = self.covariance
        if matrix.rows == 1:
            return [(matrix[0], sp.Ge, f"the variance {text(matrix[0])} is negative")]
        breach = f"the covariance {text(matrix.tolist())} is not positive semidefinite"
        # The leading minors alone do not settle a singular matrix.
        subsets = (list(s) for s in sp.subsets(range(matrix.rows)) if s)
        return [(matrix.extract(s, s).det(method="berkowitz"), sp.Ge, breach) for s in subsets]

    def degeneracies(self, switch: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
        variances = [self.covariance[i, i] for i, x in enumerate(variables) if switch.has(x)]
        centre = switch.subs(dict(zip(variables, self.mean, strict=True)))
        if len(variances) == 1:
            return [variances[0] + centre**2]
        slopes = sp.Matrix([switch]).jacobian(variables)
        return [*variances, (slopes * self.covariance * slopes.T)[0] + centre**2]


def as_normal(law: Law, size: int) -> Normal:
    """A normal law, standard or not, with its mean and covariance written out."""
    return law if isinstance(law, Normal) else Normal([0] * size, sp.eye(size).tolist())


class MarchenkoPastur(Law):
    """Ratio c and mean 1: a density on [(1 - √c)², (1 + √c)²], and an atom of mass (1 - 1/c)₊ at 0."""

    keyword, typeset, parameters, letters = "marchenko_pastur", r"\mathrm{MP}", ("ratio",), "stru"
    facts: ClassVar[dict[str, bool]] = {"nonnegative": True}
    quadrature = "_marchenko_pastur_mean"

    def requirements(self) -> list[Requirement]:
        return [(self.args[0], sp.Gt, f"the ratio of {text(self)} must be positive")]

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        (c,) = self.args
        return (1 - c) ** 2 / (1 + sp.sqrt(c)) ** 2, (1 + sp.sqrt(c)) ** 2

    @property
    def point_masses(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(sp.S.Zero, sp.Max(0, self.args[0] - 1) / self.args[0])]

    def density(self, x: sp.Expr) -> sp.Expr:
        (c,) = self.args
        return sp.sqrt(sp.Max(4 * c - (x - 1 - c) ** 2, 0)) / (2 * sp.pi * c * x)

    def chart(self, t: sp.Symbol) -> Chart:
        (c,), (edge, _) = self.args, self.support
        above = 4 * sp.sqrt(c) * sp.sin(sp.pi * t / 2) ** 2
        return Chart(edge + above, 2 * sp.cos(sp.pi * t / 2) ** 2 / sp.sqrt(c) * Share(above, edge), (0, 1))

    def moment(self, k: int) -> sp.Expr:
        narayana = (sp.binomial(k, i) * sp.binomial(k, i + 1) / k * self.args[0] ** i for i in range(k))
        return sp.expand(sp.Add(*narayana)) if k else sp.S.One

    def stieltjes_quadratic(self, z: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        return self.args[0] * z, z + self.args[0] - 1, sp.S.One

    def misses_atoms(self, pole: sp.Expr) -> sp.Basic:
        return sp.Ne(pole, 0) | (self.args[0] < 1)

    def sensitivity(self, integrand: Integrand, parameter: sp.Symbol) -> sp.Expr:
        # E f = f(0) + E g(1 + c + √c·x), with g = (f - f(0))/s and x from a fixed semicircle.
        (f, s, _, at), (c,) = integrand, self.args
        weight, is_rational = c.diff(parameter) * (s - 1 + c) / (2 * c), f.is_rational_function(s)
        at_atom = at_zeros(unfold(factored(f) if is_rational else f, primitives=True).subs(s, 0))
        if at_atom.is_infinite:
            return weight * (f.diff(s) - f / s)  # The mean exists only without an atom.
        if is_rational:
            return weight * sp.factor(f.diff(s) - (f - at_atom) / s)
        if (at_atom := at(f, sp.S.Zero)).has(Law):
            # The limit may not exist. Without an atom, any constant serves.
            at_atom = at(sp.Piecewise((f, c >= 1), (0, True)), sp.S.Zero)
        return weight * sp.Piecewise((f.diff(s) - (f - at_atom) / s, s > 0), (0, True))


class Semicircle(Law):
    """Mean 0 and the given variance: a density on [-2√variance, 2√variance]."""

    keyword, typeset, parameters = "semicircle", r"\mathrm{SC}", ("variance",)
    defaults, alternatives, quadrature, centre = (1,), ("radius",), "_semicircle_mean", sp.S.Zero

    @classmethod
    def stated(cls, given: dict[str, Any]) -> Law:
        if len(given) > 1:
            raise InputError("semicircle is given both a variance and a radius")
        if "radius" in given and given["radius"].is_negative:
            raise InputError("the radius of semicircle is negative")
        return cls(given["radius"] ** 2 / 4) if "radius" in given else super().stated(given)

    def requirements(self) -> list[Requirement]:
        return [(self.args[0], sp.Ge, f"the variance of {text(self)} is negative")]

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        return -2 * sp.sqrt(self.args[0]), 2 * sp.sqrt(self.args[0])

    def density(self, x: sp.Expr) -> sp.Expr:
        return sp.sqrt(sp.Max(4 * self.args[0] - x**2, 0)) / (2 * sp.pi * self.args[0])

    def chart(self, t: sp.Symbol) -> Chart:
        return Chart(self.support[0] * sp.cos(sp.pi * t), 2 * sp.sin(sp.pi * t) ** 2, (0, 0.5, 1))

    @property
    def standard(self) -> tuple[sp.Expr, sp.Expr, Law]:
        return sp.S.Zero, sp.sqrt(self.args[0]), Semicircle()

    def moment(self, k: int) -> sp.Expr:
        return sp.S.Zero if k % 2 else sp.expand(sp.catalan(k // 2) * self.args[0] ** (k // 2))

    def stieltjes_quadratic(self, z: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        return self.args[0], z, sp.S.One

    def degeneracies(self, switch: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
        return [self.args[0] + switch.subs(variables[0], 0) ** 2]


class Uniform(Law):
    """Uniform on [low, high]."""

    keyword, typeset, parameters = "uniform", r"\mathrm{Unif}", ("low", "high")
    defaults, quadrature = (0, 1), "_uniform_mean"

    def requirements(self) -> list[Requirement]:
        return [(self.args[1] - self.args[0], sp.Ge, f"the low end of {text(self)} is above its high end")]

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        return self.args[0], self.args[1]

    @property
    def centre(self) -> sp.Expr:
        return sp.Add(*self.args) / 2

    def density(self, x: sp.Expr) -> sp.Expr:
        return 1 / (self.args[1] - self.args[0])

    def chart(self, t: sp.Symbol) -> Chart:
        return Chart(self.args[0] + (self.args[1] - self.args[0]) * t, sp.S.One, (0, 1))

    @property
    def standard(self) -> tuple[sp.Expr, sp.Expr, Law]:
        return self.args[0], self.args[1] - self.args[0], Uniform()

    def moment(self, k: int) -> sp.Expr:
        return sp.Add(*(self.args[0] ** i * self.args[1] ** (k - i) for i in range(k + 1))) / (k + 1)

    def degeneracies(self, switch: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
        return [switch.subs(variables[0], end) for end in self.args]


class Loop(Uniform):
    """Uniform on [0, 1], for an analytic integrand of period 1. Only the engine writes it."""

    quadrature = "_loop_mean"

    @property
    def standard(self) -> tuple[sp.Expr, sp.Expr, Law]:
        return sp.S.Zero, sp.S.One, self


class Pinched(Loop):
    """The same for an integrand that fades at both ends, faster than any power."""

    quadrature = "_pinched_mean"


class Laplace(Law):
    """The density exp(-|x|/scale)/(2·scale)."""

    keyword, typeset, parameters = "laplace", r"\mathrm{Laplace}", ("scale",)
    defaults, quadrature, centre = (1,), "_laplace_mean", sp.S.Zero

    def requirements(self) -> list[Requirement]:
        return [(self.args[0], sp.Gt, f"the scale of {text(self)} must be positive")]

    @property
    def tails(self) -> Tails:
        return Tails(1 / self.args[0], sp.S.Zero)

    def density(self, x: sp.Expr) -> sp.Expr:
        return sp.exp(-abs(x) / self.args[0]) / (2 * self.args[0])

    @property
    def kinks(self) -> list[sp.Expr]:
        return [sp.S.Zero]

    def chart(self, t: sp.Symbol) -> Chart:
        (scale,), weight = self.args, (1 + abs(t)) * sp.exp(-abs(t) - t**2 / 2) / 2
        inverse = 2 * t / (scale + sp.sqrt(scale * (scale + 2 * abs(t))))
        return Chart(scale * t * (1 + abs(t) / 2), weight, WHOLE_LINE, inverse)

    @property
    def standard(self) -> tuple[sp.Expr, sp.Expr, Law]:
        return sp.S.Zero, self.args[0], Laplace()

    def moment(self, k: int) -> sp.Expr:
        return sp.S.Zero if k % 2 else sp.factorial(k) * self.args[0] ** k


class Discrete(Law):
    """Finitely many values, with weights that sum to 1."""

    keyword, typeset, parameters = "discrete", r"\mathrm{Discrete}", ("values", "weights")

    def requirements(self) -> list[Requirement]:
        weights = list(self.args[1])
        return [
            *((w, sp.Ge, f"the weight {text(w)} in {text(weights)} is negative") for w in weights),
            (sp.Add(*weights) - 1, sp.Eq, f"the weights {text(weights)} do not sum to 1"),
        ]

    @property
    def point_masses(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return list(zip(*self.args, strict=True))

    def density(self, x: sp.Expr) -> sp.Expr:
        return sp.S.Zero

    def sensitivity(self, integrand: Integrand, parameter: sp.Symbol) -> sp.Expr:
        # The derivative of the sum is a constant, and so its own mean.
        total = sp.S.Zero
        for value, weight in self.point_masses:
            if weight.has(parameter):
                total += weight.diff(parameter) * integrand.at(integrand.f, value)
            if value.has(parameter):
                total += weight * value.diff(parameter) * integrand.at(integrand.slope(), value)
        return total


class StudentT(Law):
    """Student's law with ν degrees of freedom: a density in proportion to (1 + x²/ν)^(-(ν + 1)/2)."""

    keyword, typeset, parameters = "student_t", r"\mathrm{t}", ("df",)
    quadrature, centre = "_student_t_mean", sp.S.Zero

    def requirements(self) -> list[Requirement]:
        return [(self.args[0], sp.Gt, f"the degrees of freedom of {text(self)} must be positive")]

    @property
    def tails(self) -> Tails:
        return Tails(sp.S.Zero, self.args[0] + 1)

    def density(self, x: sp.Expr) -> sp.Expr:
        (df,) = self.args
        height = sp.exp(loggamma((df + 1) / 2) - loggamma(df / 2)) / sp.sqrt(sp.pi * df)
        return height * (1 + x**2 / df) ** (-(df + 1) / 2)

    def chart(self, t: sp.Symbol) -> Chart:
        # x = √ν·sinh u has the weight cosh(u)^(-ν), and u grows like t²/(2ν).
        (df,) = self.args
        u, back = t * sp.sqrt(4 * df + t**2) / (2 * df), sp.asinh(t / sp.sqrt(df))
        weight = self.density(sp.S.Zero) * (2 * df + t**2) / sp.sqrt(df * (4 * df + t**2)) * sp.sech(u) ** df
        inverse = back * sp.sqrt(2 * df / (1 + sp.sqrt(1 + back**2)))
        return Chart(sp.sqrt(df) * sp.sinh(u), weight, WHOLE_LINE, inverse)

    def moment(self, k: int) -> sp.Expr:
        (df,) = self.args
        return sp.S.Zero if k % 2 else sp.Mul(*(df * (i - 1) / (df - i) for i in range(2, k + 1, 2)))

    def sensitivity(self, integrand: Integrand, parameter: sp.Symbol) -> sp.Expr:
        # The derivative of the logarithm of the density.
        (df,), x = self.args, integrand.x
        score = (
            polygamma(0, (df + 1) / 2) - polygamma(0, df / 2) - log1p(x**2 / df) + (x**2 - 1) / (df + x**2)
        )
        return df.diff(parameter) * integrand.f * score / 2


# The laws that a file can name.
LAWS: dict[str, type[Law]] = {
    law.keyword: law for law in (Normal, MarchenkoPastur, Semicircle, Uniform, Discrete, Laplace, StudentT)
}
