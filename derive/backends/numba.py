"""The Numba back end: loops for a positive root and the outputs, added to a NumPy module."""

import re
from collections.abc import Sequence

import sympy as sp

from resolvent.derive.backends.balls.uniqueness import needs_search
from resolvent.derive.backends.numpy.error_bounds import (
    LIMIT,
    UnsupportedFormulaError,
    cramer,
    plain_statements,
    with_error_bounds,
)
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.positive import Linearised, linearised
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.stages import is_complex
from resolvent.derive.kernel.stages import Assignment, Kernel, formulas
from resolvent.derive.language.expectation import Expectation

COMPILED = (
    "The first call compiles the loops with Numba. Points that they do not settle go to the NumPy code."
)
NOT_COMPILED = (
    "Nothing here is compiled: the Numba back end takes real closed forms, and smooth systems of up to four "
    "positive unknowns, or two if an output differentiates them, whose root is proved unique. "
    "This is the NumPy code."
)
MAX_UNKNOWNS = 4
_SUPPORTED = re.compile(
    r"np\.(sqrt|abs|sign|floor|m..imum|exp|expm1|log|log1p|logaddexp|logical_not|(arc)?(sin|cos|tan)h?|inf|nan|pi|e)"
)

_LOOP = '''@_apart
def _compiled(given: Array, results: Array, missed: Array) -> int:
    """Fill the results that are not empty. Mark and count the points that are not settled."""
    work, rough = np.zeros({rows} * _CHUNK), np.zeros({rough_rows} * _CHUNK, np.float32)
    total = 0
    for first in range(0, len(missed), _CHUNK):
        count = min(_CHUNK, len(missed) - first)
        for row in range(len(given)):
            _gather(work, row, given[row], first, count)
{solving}        _finish(work, count)
        for k in range(len(results)):
            _scatter(work, {outputs} + k, results[k], first, count)
            if len(results[k]) and _any_doubt(work, {doubts} + k, count):
                for i in range(count):
                    missed[first + i] |= work[({doubts} + k) * _CHUNK + i] != 0
                total += 1
    return total'''
_SOLVING = """        _begin(work, rough, count)
        for _ in range(14):
            if not _far_sweep(rough, count):
                break
        _widen_root(work, rough, count)
        for _ in range(6):
            if not _near_sweep(work, count):
                break
"""


class _Rows:
    """Where each quantity is kept in a flat array."""

    def __init__(self, array: str, symbols: Sequence[sp.Symbol]) -> None:
        self.array, self.symbols = array, list(symbols)

    def __call__(self, symbol: sp.Symbol) -> str:
        row = self.symbols.index(symbol)
        return f"{self.array}[{f'{row} * _CHUNK + ' * bool(row)}i]"


def _sweep(name: str, arrays: str, lines: Sequence[str], moving: str = "") -> str:
    """A loop over a chunk. It counts the points at which `moving` is true."""
    signature = ", ".join(f"{array}: Array" for array in arrays.split())
    head = ["@_apart", f"def {name}({signature}, count: int) -> {'int' if moving else 'None'}:"]
    loop = ["    for i in range(count):", *lines]
    if moving:
        loop = [
            "    left = np.int32(0)",
            *loop,
            f"        left = np.int32(left + ({moving}))",
            "    return int(left)",
        ]
    return "\n".join([*head, *loop])


def _applied(function: str, arguments: Sequence[str], targets: Sequence[str]) -> list[str]:
    call = bracketed(f"values = {function}(", arguments, ")", 8)
    return [*call, *(f"        {target} = values[{k}]" for k, target in enumerate(targets))]


def _step(form: Linearised, is_far: bool) -> tuple[list[Assignment], list[sp.Expr]]:
    """The next iterate and the length of the step, as in `_far_step` and `_near_step` for NumPy."""
    steps = [sp.Dummy(f"step_{x.name}") for x in form.unknowns]
    gaps = [sp.Function("_rough_log")(r) if is_far else r - 1 for r in form.ratios]
    named = [sp.Dummy(f"gap{k + 1}") for k in range(len(gaps))]
    statements = [*map(Assignment, named, gaps)]
    statements += cramer(steps, form.jacobian, [w * gap for w, gap in zip(form.weights, named, strict=True)])
    length, damping = sp.Dummy("length"), sp.Dummy("damping")
    small = steps if is_far else [*steps, sp.Add(*named)]
    statements.append(Assignment(length, sp.Add(*(sp.Abs(step, evaluate=False) for step in small))))
    if not is_far:
        return statements, [*(x - x * step for x, step in zip(form.unknowns, steps, strict=True)), length]
    statements.append(Assignment(damping, -6 / sp.Function("max")(length, 6)))
    moved = (
        x * sp.Function("_rough_exp")(damping * step) for x, step in zip(form.unknowns, steps, strict=True)
    )
    return statements, [*moved, length]


def _solver(
    form: Linearised,
    parameters: Sequence[sp.Symbol],
    before: list[Assignment],
    work: _Rows,
    length: sp.Symbol,
) -> list[str]:
    both = [*form.unknowns, *form.constants]
    rough = _Rows("rough", both)
    begin = _applied("_scalar_constants", [*map(work, parameters)], [*map(work, form.constants)])
    begin += [f"        {rough(x)} = {work(x) if x in form.constants else 1}" for x in both]
    near = _applied("_scalar_near", [*map(work, both)], [*map(work, [*form.unknowns, length])])
    far = _applied("_scalar_far", [*map(rough, both)], [*map(rough, form.unknowns)])
    last = f"values[{len(form.unknowns)}]"
    far_statements, far_values = _step(form, is_far=True)
    near_statements, near_values = _step(form, is_far=False)
    return [
        _scalar("_scalar_constants", parameters, [*form.constants.values(), sp.S.One], before),
        _scalar("_scalar_far", both, far_values, far_statements, single=True),
        _scalar("_scalar_near", both, near_values, near_statements),
        _sweep("_begin", "work rough", begin),
        _sweep("_far_sweep", "rough", far, f"{last} > _single(0.02)"),
        _sweep("_widen_root", "work rough", [f"        {work(x)} = {rough(x)}" for x in form.unknowns]),
        _sweep("_near_sweep", "work", near, f"{last} >= _LAST_STEP"),
    ]


def _scalar(
    name: str,
    arguments: Sequence[sp.Symbol],
    values: Sequence[sp.Basic],
    statements: Sequence[Assignment],
    single: bool = False,
) -> str:
    source = Printer(single=single).function(name, arguments, tuple(values), statements)
    source = source.replace("np.where(", "_where(")
    if re.search(r"(?<!def )\b_(?!where|single|rough_)\w+\(", source) or any(
        not _SUPPORTED.fullmatch(call) for call in re.findall(r"\bnp\.\w+", source)
    ):
        raise UnsupportedFormulaError
    return f"@_{'loose' if single else 'exact'}\n{source}"


def print_compiled(kernel: Kernel, tests: Sequence[sp.Basic], reach: float) -> tuple[list[str], str]:
    """The sources up to `_RUN`, or none if the kernel is not of a kind that compiles; and which it was.

    `tests` are the conditions on the parameters, in plain symbols of their names. With a `reach`, plain
    float64 answers within that factor of 1.
    """
    try:
        return [*_loops(kernel, tests, reach), "_RUN = partial(_in_threads, _compiled)"], COMPILED
    except UnsupportedFormulaError:
        return [], NOT_COMPILED


def _loops(kernel: Kernel, tests: Sequence[sp.Basic], reach: float) -> list[str]:
    systems = kernel.systems
    form = linearised(systems[0]) if len(systems) == 1 and len(systems[0].symbols) <= MAX_UNKNOWNS else None
    if systems and (not form or needs_search(systems[0])):
        raise UnsupportedFormulaError
    if not kernel.parameters or is_complex(kernel) or sp.Tuple(*formulas(kernel), *tests).has(Expectation):
        raise UnsupportedFormulaError
    parameters, length = [p.symbol for p in kernel.parameters], sp.Dummy("length")
    results, doubts = ([sp.Dummy() for _ in kernel.outputs] for _ in range(2))
    unknowns = list(form.unknowns) if form else []
    work = _Rows(
        "work", [*parameters, *unknowns, *(form.constants if form else ()), length, *results, *doubts]
    )
    statements, errors = plain_statements(kernel), list[sp.Expr]()
    if reach:
        found, finishing, outputs = unknowns, statements, [*map(stable_form, kernel.outputs.values())]
    elif bounded := with_error_bounds(kernel):
        found, finishing, outputs, errors = bounded
    else:
        raise UnsupportedFormulaError
    plain = [sp.Symbol(p.name) for p in kernel.parameters]
    functions = [
        _scalar("_scalar_conditions", plain, [sp.And(*tests), sp.true], ()),
        _scalar("_scalar_outputs", [*found, *parameters], [*outputs, *errors, sp.S.One], finishing),
        *(_solver(form, parameters, statements, work, length) if form else ()),
    ]
    finish = bracketed("good, _ = _scalar_conditions(", [*map(work, parameters)], ")", 8)
    finish += [f"        good &= {work(x)} > 0" for x in unknowns]
    for x in [*parameters, *unknowns] if reach else ():
        finish.append(f"        good &= _within({work(x)}, {reach:g})".replace("e+", "e"))
    finish += [f"        good &= {work(length)} < _LAST_STEP"] * bool(form)
    finish += _applied("_scalar_outputs", [*map(work, [*unknowns, *parameters])], [*map(work, results)])
    for k, doubt in enumerate(doubts):
        passes = f"abs(values[{k}]) < np.inf" if reach else f"values[{len(doubts) + k}] <= {LIMIT}"
        finish.append(f"        {work(doubt)} = 0.0 if good & ({passes}) else 1.0")
    loop = _LOOP.format(
        rows=len(work.symbols),
        rough_rows=len(unknowns) + len(form.constants) if form else 0,
        solving=_SOLVING * bool(form),
        outputs=work.symbols.index(results[0]),
        doubts=work.symbols.index(doubts[0]),
    )
    if not form:
        loop = re.sub(r"work, rough = (.*?_CHUNK\)).*", r"work = \1", loop)
    return [*functions, _sweep("_finish", "work", finish), loop]
