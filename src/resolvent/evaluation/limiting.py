"""Outputs that hold limits, at a point. Each is derived as a formula if it can be, and else estimated."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp
from flint import acb

from resolvent.derive.backends.balls.digits import PreciseValue, exact_middle, precise_outputs
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.derivation import bind_functions
from resolvent.derive.kernel.stages import Kernel, computing
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.operators import Limit
from resolvent.derive.language.points import describe, sample_points
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.limits.formulas import Formulas
from resolvent.derive.proofs.limits.paths import Path
from resolvent.derive.proofs.limits.placeholders import Placeholder, with_placeholders
from resolvent.derive.proofs.limits.trend import estimated_limit
from resolvent.evaluation.admissible import require
from resolvent.evaluation.second_route import Signer
from resolvent.evaluation.sources import derived
from resolvent.reading.expressions import read_expression
from resolvent.reading.names import canonical, located, shown, suggestion
from resolvent.reading.scope import Scope

# The work that one expansion may take, and the values along one path.
EXPANSION_WORK, TREND_WORK = 8, 15


def in_the_limit(model: Model, limit: Mapping[str, object]) -> Model:
    """The model with each output replaced by its limit."""
    if len(limit) > 1:
        raise InputError("Take one limit at a time.")
    symbols = {p.name: p.symbol for p in model.parameters if p.name not in model.supplied}
    ((name, value),) = limit.items()
    if (x := symbols.pop(canonical(name), None)) is None:
        advice = suggestion(str(name), symbols, f"Choose one of {', '.join(symbols)}.")
        raise InputError(f"No limit can be taken in {shown(name)}. {advice}")
    with located(f"the limit of {name}"):
        point = read_expression(value, Scope(symbols, admits_infinity=True))
    return replace(model, outputs={output: Limit(f, x, point) for output, f in model.outputs.items()})


def bound_values(model: Model) -> dict[str, sp.Expr]:
    """Any value of each parameter that stands only as the variable of limits, and so needs none."""
    nodes = sp.Tuple(*model.outputs.values()).atoms(Limit)
    found: dict[str, sp.Expr] = {}
    for p in model.parameters:
        own = {node: sp.Dummy() for node in nodes if node.args[1] == p.symbol}
        rest = sp.Tuple(*model.outputs.values()).xreplace(own)
        if own and not rest.has(p.symbol, *(u.symbol for u in model.unknowns)) and not rest.has(Limit):
            found |= next(iter(sample_points([replace(p, given=())], 1, 0)), {})
    return found


class Limits:
    def __init__(
        self,
        model: Model,
        functions: Mapping[str, sp.Lambda],
        timeout: float | None,
        stated: Model,
        signs: bool,
    ) -> None:
        self.signer = Signer(bind_functions(stated, functions)) if signs else None
        self.root: dict[str, acb] = {}
        self.names = list(model.outputs)
        with located(model.origin):
            self.model, values, found = with_placeholders(model, sp.Tuple(*model.outputs.values()))
        self.placeholders = found
        outputs = dict(zip(self.names, values, strict=True)) | {p.symbol.name: p.limit.args[0] for p in found}
        self.problem = derived(replace(self.model, outputs=outputs), functions, timeout)
        *self.upstream, kernel = self.problem.kernels
        self.kernel: Kernel = replace(kernel, parameters=model.parameters)
        self.formulas = Formulas(EXPANSION_WORK)
        self.notes: dict[str, None] = dict.fromkeys(self.problem.notes)

    def _at(self, point: Point) -> str:
        moving = {p.limit.args[1].name for p in self.placeholders}
        rest = {name: value for name, value in point.items() if name not in moving}
        return f" at {describe(rest)}" * bool(rest)

    def _estimate(self, node: Limit, path: Path, digits: int) -> sp.Expr:
        for wanted in (2 * digits + 10, 4 * digits + 20):
            samples = path.samples(wanted, TREND_WORK)
            if (ball := estimated_limit(path, samples)) is not None:
                if ball.rel_accuracy_bits() > 3.33 * digits + 8:
                    return exact_middle(ball)
                if ball.contains(0) and ball.abs_upper() * 10**digits < min(1, samples[0].value.abs_upper()):
                    return sp.S.Zero
        cause = path.cause or "Its values do not settle, or too slowly for these digits."
        raise PrecisionError(f"{text(node)} could not be found{self._at(path.point)}. {cause}")

    def _value(self, placeholder: Placeholder, point: Point, digits: int) -> tuple[sp.Expr, bool]:
        """A formula for the limit, and whether it was derived."""
        symbol, node, directions = placeholder
        kernels = [*self.upstream, computing(self.kernel, {"value": self.kernel.outputs[symbol.name]})]
        paths = [path for d in directions if (path := Path(kernels, d, point)).moved(60)]
        if not paths:
            raise InputError(f"{text(node)} cannot be approached inside the domain{self._at(point)}.")
        self.root |= paths[0].root() if self.model.unknowns else {}
        for condition in self.kernel.conditions:
            if not condition.margin.has(paths[0].symbol) and is_explicit(condition, self.kernel.parameters):
                require(condition, (*self.upstream, self.kernel), point)
        formulas = list(map(self.formulas, paths))
        values = [
            f.value if f else self._estimate(node, p, digits) for f, p in zip(formulas, paths, strict=True)
        ]
        if len(set(values)) > 1:
            sides = computing(self.kernel, dict(zip(("above", "below"), values, strict=True)))
            *_, above, below = precise_outputs([*self.upstream, sides], point, digits).values()
            if above.text != below.text:
                raise UndefinedError(
                    f"{text(node)} does not exist{self._at(point)}: it is {above.text} from above and "
                    f"{below.text} from below. Add side=1 or side=-1."
                )
        subject = next(n for n in self.names if symbol in self.kernel.outputs[n].free_symbols)
        estimated = f"{self._at(point)} is estimated from values on the way to it."
        how = f": {formulas[0].told()}" if formulas[0] else estimated
        self.notes[f"The limit in {subject}{how}"] = None
        return values[0], all(formulas)

    def outputs(self, point: Point, digits: int, only: str | None = None) -> dict[str, PreciseValue]:
        values, estimated = {}, []
        outputs = {name: self.kernel.outputs[name] for name in self.names if only in (None, name)}
        for placeholder in self.placeholders:
            if only and not outputs[only].has(placeholder.symbol):
                continue
            values[placeholder.symbol], is_derived = self._value(placeholder, point, digits)
            estimated += [placeholder.symbol] * (not is_derived)
        kernel = computing(self.kernel, {name: f.xreplace(values) for name, f in outputs.items()})
        found = precise_outputs([*self.upstream, kernel], point, digits)
        if self.signer:
            self.signer.check(point, {name: value.ball for name, value in found.items()}, self.root)
        return {
            name: replace(value, certified=False)
            if name in outputs and outputs[name].has(*estimated)
            else value
            for name, value in found.items()
        }
