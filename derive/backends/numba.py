"""The Numba back end: loops for a positive root and the outputs, added to a NumPy module."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.backends.backend import Backend, Config
from resolvent.derive.backends.numpy.computed import as_computed
from resolvent.derive.backends.numpy.error_bounds import (
    LIMIT,
    UnsupportedFormulaError,
    cramer,
    plain_statements,
    with_error_bounds,
)
from resolvent.derive.backends.numpy.interface import requirements_of
from resolvent.derive.backends.numpy.layout import bracketed, float_literal
from resolvent.derive.backends.numpy.module import print_module
from resolvent.derive.backends.numpy.positive import Linearised, linearised
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.stages import is_complex
from resolvent.derive.backends.systems.uniqueness import needs_search
from resolvent.derive.kernel.stages import Assignment, Kernel, is_costly
from resolvent.derive.language.calls import COSTLY

COMPILED = (
    "The first call compiles the loops with Numba. Points that they do not settle go to the NumPy code."
)
NOT_COMPILED = (
    "Nothing here is compiled: the Numba back end takes real closed forms, and smooth systems of up to four "
    "positive unknowns, or two if an output differentiates them, whose root is proved unique. "
    "This is the NumPy code."
)
MAX_UNKNOWNS = 4
_NUMPY = [
    "sqrt",
    "abs",
    "sign",
    "floor",
    "maximum",
    "minimum",
    "exp",
    "expm1",
    "log",
    "log1p",
    "logaddexp",
    "logical_not",
    "inf",
    "nan",
    "pi",
    "e",
]
_NUMPY += [f"{arc}{name}{h}" for arc in ("", "arc") for name in ("sin", "cos", "tan") for h in ("", "h")]
_SPELLINGS = {name: name for name in (*(f"np.{x}" for x in _NUMPY), "_single", "_rough_log", "_rough_exp")}
_SPELLINGS["np.where"] = "_where"

_SOLVING = """\
        _begin(work, rough, count)
        for _ in range(14):
            if not _far_sweep(rough, count):
                break
        _widen_root(work, rough, count)
        for _ in range(6):
            if not _near_sweep(work, count):
                break"""


def _spelling(name: str) -> str:
    if name not in _SPELLINGS:
        raise UnsupportedFormulaError
    return _SPELLINGS[name]


class _Rows:
    """Where each quantity is kept in a flat array."""

    def __init__(self, array: str, symbols: Sequence[sp.Symbol], use: Uses) -> None:
        self.array, self.symbols, self.use = array, list(symbols), use

    def __call__(self, symbol: sp.Symbol) -> str:
        row = self.symbols.index(symbol)
        return f"{self.array}[{row} * {self.use('_CHUNK')} + i]" if row else f"{self.array}[i]"


def _sweep(name: str, arrays: str, lines: Sequence[str], use: Uses, moving: str = "") -> Source:
    """A loop over a chunk. It counts the points at which `moving` is true."""
    signature = ", ".join(f"{array}: {use('Value')}" for array in arrays.split())
    head = [f"@{use('_apart')}", f"def {name}({signature}, count: int) -> {'int' if moving else 'None'}:"]
    loop = ["    for i in range(count):", *lines]
    if moving:
        whole = use("np.int32")
        loop = [
            f"    left = {whole}(0)",
            *loop,
            f"        left = {whole}(left + ({moving}))",
            "    return int(left)",
        ]
    return use.source(*head, *loop)


def _driver(work: _Rows, rough_rows: int, results: int, doubts: int) -> Source:
    """The loop over the chunks. `results` and `doubts` are the first rows of each."""
    use = work.use
    array, chunk, zeros = use("Value"), use("_CHUNK"), use("np.zeros")
    return use.source(
        f"@{use('_apart')}",
        f"def _compiled(given: {array}, results: {array}, missed: {array}) -> int:",
        '    """Fill the results that are not empty. Mark and count the points that are not settled."""',
        f"    work = {zeros}({len(work.symbols)} * {chunk})",
        *([f"    rough = {zeros}({rough_rows} * {chunk}, {use('np.float32')})"] if rough_rows else []),
        "    total = 0",
        f"    for first in range(0, len(missed), {chunk}):",
        f"        count = min({chunk}, len(missed) - first)",
        "        for row in range(len(given)):",
        f"            {use('_gather')}(work, row, given[row], first, count)",
        *([_SOLVING] if rough_rows else []),
        "        _finish(work, count)",
        "        for k in range(len(results)):",
        f"            {use('_scatter')}(work, {results} + k, results[k], first, count)",
        f"            if len(results[k]) and {use('_any_doubt')}(work, {doubts} + k, count):",
        "                for i in range(count):",
        f"                    missed[first + i] |= work[({doubts} + k) * {chunk} + i] != 0",
        "                total += 1",
        "    return total",
    )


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
) -> list[Source]:
    both, use = [*form.unknowns, *form.constants], work.use
    rough = _Rows("rough", both, use)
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
        _sweep("_begin", "work rough", begin, use),
        _sweep("_far_sweep", "rough", far, use, f"{last} > {use('_single')}(0.02)"),
        _sweep("_widen_root", "work rough", [f"        {work(x)} = {rough(x)}" for x in form.unknowns], use),
        _sweep("_near_sweep", "work", near, use, f"{last} >= {use('_LAST_STEP')}"),
    ]


def _scalar(
    name: str,
    arguments: Sequence[sp.Symbol],
    values: Sequence[sp.Basic],
    statements: Sequence[Assignment],
    single: bool = False,
) -> Source:
    source = Printer(single=single, spelling=_spelling).function(name, arguments, tuple(values), statements)
    use = Uses(source.uses)
    return use.source(f"@{use('_loose' if single else '_exact')}", source.text)


def _print_module(kernel: Kernel, config: Config) -> str:
    """The NumPy module, with loops if the kernel is of a kind that compiles."""
    try:
        loops = _loops(as_computed(config.quick or kernel), [*requirements_of(kernel).values()], config.reach)
    except UnsupportedFormulaError:
        return print_module(kernel, config.noting(NOT_COMPILED))
    return print_module(kernel, config.noting(COMPILED), loops)


def _loops(kernel: Kernel, tests: Sequence[sp.Basic], reach: float) -> list[Source]:
    """The sources up to `_RUN`. `tests` are the conditions on the parameters, in plain symbols."""
    systems = kernel.systems
    form = linearised(systems[0]) if len(systems) == 1 and len(systems[0].symbols) <= MAX_UNKNOWNS else None
    if systems and (not form or needs_search(systems[0])):
        raise UnsupportedFormulaError
    is_plain = not (
        is_complex(kernel) or is_costly([kernel]) or kernel.vectors or sp.Tuple(*tests).has(*COSTLY)
    )
    if not (kernel.parameters and is_plain) or any(s.select or s.given for s in kernel.systems):
        raise UnsupportedFormulaError
    parameters, length = [p.symbol for p in kernel.parameters], sp.Dummy("length")
    results, doubts = ([sp.Dummy() for _ in kernel.outputs] for _ in range(2))
    unknowns, use = list(form.unknowns) if form else [], Uses()
    work = _Rows(
        "work", [*parameters, *unknowns, *(form.constants if form else ()), length, *results, *doubts], use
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
        finish.append(f"        good &= {use('_within')}({work(x)}, {float_literal(reach)})")
    finish += [f"        good &= {work(length)} < {use('_LAST_STEP')}"] if form else []
    finish += _applied("_scalar_outputs", [*map(work, [*unknowns, *parameters])], [*map(work, results)])
    for k, doubt in enumerate(doubts):
        passes = f"abs(values[{k}]) < {use('np.inf')}" if reach else f"values[{len(doubts) + k}] <= {LIMIT}"
        finish.append(f"        {work(doubt)} = 0.0 if good & ({passes}) else 1.0")
    rough_rows = len(unknowns) + len(form.constants) if form else 0
    return [
        *functions,
        _sweep("_finish", "work", finish, use),
        _driver(work, rough_rows, work.symbols.index(results[0]), work.symbols.index(doubts[0])),
        use.source(f"_RUN = {use('partial')}({use('_in_threads')}, _compiled)"),
    ]


NUMBA = Backend(_print_module, package="numba", extra="fast")
