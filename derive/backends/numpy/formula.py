"""The short module of one real formula that float64 computes accurately. `evaluate` is its own runtime."""

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ExpressionPrinter
from resolvent.derive.backends.numpy.far import far_source, spelling
from resolvent.derive.backends.numpy.header import MARKER
from resolvent.derive.backends.numpy.interface import (
    default_of,
    keyword_of,
    literal,
    print_own_names,
    requirements_of,
)
from resolvent.derive.backends.numpy.layout import bracketed, docstring
from resolvent.derive.backends.numpy.library import public_names, support
from resolvent.derive.backends.numpy.names import LocalNames, python_name
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import equal

_MOST_PARAMETERS = 4
# The variables of `evaluate`, which no name of the author's may hide.
_LOCALS = {"axes", "status", "points", "block", "found", "inside", "trouble", "ok", "cause"}

_RESULT = """\
@dataclass(frozen=True)
class Result:
    {f}: Array
    status: Any
    as_dict = asdict"""
_OPTIONS = '''\
    """A point with no answer raises ValueError. With on_error="nan" it is NaN, and `status` says why."""
    if on_error not in ("raise", "nan") or (outputs not in (None, "{f}") and {{*outputs}} != {{"{f}"}}):
        raise ValueError('on_error must be "raise" or "nan", and outputs must be some of {f}')'''
_ALIGNMENT = """\
    axes = [p.axes[::-1] for p in ({names}) if hasattr(p, "iloc")]
    if not all(a.equals(b) for p in axes for q in axes for a, b in zip(p, q, strict=False)):
        raise ValueError("{both} have different indexes. Align them, or use to_numpy().")"""
_BODY = """\
    {names} = {floats}
    points = np.nditer([{names}, None], ["external_loop", "buffered", "zerosize_ok"], buffersize=2**15)
    for *block, found in points:
        with np.errstate(all="call", invalid="ignore", call=(trouble := {{}}).setdefault):
            found[...] = {f}(*block)
            if trouble:  # a step overflowed, underflowed or met a pole
                found[...] = (_Far(0) + {f}(*map(_Far, block))).over(0)
    if (found := points.operands[-1]).size and not np.isnan(found.min()) and {all_inside}:
        return Result(found[()], np.broadcast_to("ok", found.shape)[()])
    ok = (inside := {inside}) & ~np.isnan(found)
    if on_error == "raise" and not ok.all():
        {names}, inside = (np.broadcast_to(p, ok.shape)[~ok][0] for p in ({names}, inside))
        cause = "{f} is undefined" if inside else {outside}
        raise ValueError(f'At {point}: {{cause}}. Pass on_error="nan" to skip such points.')
    status = np.where(ok, "ok", np.where(inside, "undefined", "outside_domain"))
    return Result(np.where(ok, found, np.nan)[()], status[()])"""


class _TooLongError(Exception):
    """The test of the domain does not fit on a line."""


def _refuse(_: str) -> str:
    raise _TooLongError


def _is_box(kernel: Kernel) -> bool:
    return not any(
        p.given or p.domain.low.free_symbols or p.domain.high.free_symbols for p in kernel.parameters
    )


def _domain(kernel: Kernel, use: Uses) -> tuple[str, str]:
    """The test of each point; and one of them all, which for intervals needs only the extremes."""
    keywords = {sp.Symbol(p.name): keyword_of(p, kernel) for p in kernel.parameters}
    printed = ExpressionPrinter(keywords.__getitem__, _refuse, 200, False, False, False, use, {})
    parts = (part for test in requirements_of(kernel).values() for part in sp.ordered(sp.And.make_args(test)))
    each, tests = " & ".join(f"({printed(part)})" for part in parts), []
    if not _is_box(kernel):
        return each, f"np.all({each})"
    for x, parameter in zip(keywords.values(), kernel.parameters, strict=True):
        (low, below), (high, above) = (
            (printed(end), "<=" if is_closed else "<") for end, _, is_closed in parameter.domain.ends
        )
        tests.append(f"{low} {below} {x}.min() <= {x}.max() {above} {high}")
        tests += [f"np.all(np.floor({x}) == {x})"] * (parameter.domain.kind == "integer")
    return each, " and ".join(tests)


def _evaluate(kernel: Kernel, use: Uses) -> list[str]:
    (output,), names = kernel.outputs, [keyword_of(p, kernel) for p in kernel.parameters]
    signature = [
        f"{keyword_of(p, kernel)}: {use('ArrayLike')}{default_of(p, use)}" for p in kernel.parameters
    ]
    signature += ["outputs: Any = None", 'on_error: str = "raise"']
    inside, all_inside = _domain(kernel, use)
    body = "\n".join([_OPTIONS, *[_ALIGNMENT] * (len(names) > 1), _BODY]).format(
        f=output,
        names=", ".join(names),
        both=" and ".join(names),
        floats=", ".join(f'{use("_floats")}("{name}", {name})' for name in names),
        inside=inside,
        all_inside=all_inside,
        outside=literal("; ".join(["outside the domain", *requirements_of(kernel)])),
        point=", ".join(f"{name}={{{name}}}" for name in names),
    )
    quiet = ['@np.errstate(all="ignore")'] * (not _is_box(kernel))
    return [*quiet, *bracketed("def evaluate(", ["*", *signature], ") -> Result:", 0), body]


def _has_free_names(kernel: Kernel) -> bool:
    """Whether the keywords and the output can stand as they are among the variables of `evaluate`."""
    variables = LocalNames({*public_names(), *_LOCALS})
    wanted = [(p.name, keyword_of(p, kernel)) for p in kernel.parameters] + [(x, x) for x in kernel.outputs]
    is_free = all(variables[sp.Dummy(name)] == variable for name, variable in wanted)
    return is_free and all(python_name(output) == output for output in kernel.outputs)


def print_formula(kernel: Kernel, stable: Kernel, accuracy: str) -> str | None:
    """None unless the kernel is one formula in a few parameters. `stable` has the form to compute."""
    if (
        len(kernel.outputs) > 1
        or kernel.stages
        or kernel.vectors
        or len(kernel.parameters) > _MOST_PARAMETERS
    ):
        return None
    [(output, value)], use = stable.outputs.items(), Uses({"np", "asdict", "dataclass", "Any", "NDArray"})
    try:
        evaluate = _evaluate(kernel, use) if _has_free_names(kernel) else None
    except _TooLongError:
        evaluate = None
    if not evaluate:
        return None
    symbols, renaming = [parameter.symbol for parameter in kernel.parameters], print_own_names(kernel, use)
    model = Printer(names=kernel.names, spelling=spelling).function(output, symbols, stable_form(value))
    imports, runtime = support(use | model.uses - {"Array"}, complex_valued=False)
    title = [f"{kernel.title.strip()}:"] * (kernel.title.strip() not in ("", text(kernel.outputs[output])))
    *stated, closing = docstring([" ".join([*title, text(equal(output, kernel.outputs[output]))]), accuracy])
    header = "\n".join([MARKER, *filter(None, stated)]) + closing
    head = "\n\n".join([header, imports, "Array = NDArray[np.float64]"])
    parts = [head, model.text, _RESULT.format(f=output), "\n".join(evaluate), *runtime]
    return "\n\n\n".join(filter(None, [*parts, far_source(stable, [model]).text, "\n".join(renaming)])) + "\n"
