"""A Kernel as the text of a plain module: its equations, a function for each output, and `evaluate`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import sympy as sp

from resolvent.derive.backends.numpy.interface import within_rounding
from resolvent.derive.backends.numpy.layout import WIDTH, bracketed, docstring
from resolvent.derive.backends.numpy.library import support
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.printer import Printer, Statement, Unpacking
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.stages import is_complex
from resolvent.derive.backends.plain.interface import print_arguments, print_result, print_signature
from resolvent.derive.backends.plain.means import Means
from resolvent.derive.backends.plain.order import (
    needs,
    reached_stages,
    shared_stages,
    with_all_of_z,
    with_means_named,
)
from resolvent.derive.backends.plain.roots import print_root
from resolvent.derive.backends.plain.source import NotPlainError, Source
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Assignment, Kernel, LinearSystem, Stage, System, formulas, rewritten
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import defined_where
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import is_real_valued
from resolvent.derive.language.steps import equal


def _arranged(kernel: Kernel) -> Kernel:
    """The kernel as it is printed. Its outputs are undefined where a condition fails at the root."""
    outputs = dict(kernel.outputs)
    for condition in (c for c in kernel.conditions if not is_explicit(c, kernel.parameters)):
        outputs = {name: defined_where(value, within_rounding(condition)) for name, value in outputs.items()}
    kernel = with_positive_roots(replace(kernel, outputs=outputs))
    # SymPy cannot sort a formula that holds nan, and both print alike.
    return with_all_of_z(rewritten(kernel, lambda formula: formula.xreplace({sp.nan: sp.zoo})))


class _Writer:
    """Fills a Source, stage by stage. `known` lists the symbols that `evaluate` holds so far."""

    def __init__(self, kernel: Kernel, source: Source, means: Means) -> None:
        self.kernel, self.source, self.means = kernel, source, means
        self.known = [parameter.symbol for parameter in kernel.parameters]

    def prepared(self, formula: sp.Expr) -> sp.Expr:
        self.source.note([formula := self.means(stable_form(formula))])
        return formula

    def statement(self, stage: Stage) -> Statement:
        if isinstance(stage, Assignment):
            if self.means.is_doubtful(stage.value):
                self.means.doubtful.add(stage.symbol)
            return Assignment(stage.symbol, self.prepared(stage.value))
        assert isinstance(stage, LinearSystem)
        if self.means.is_doubtful(sp.Tuple(*stage.matrix, *stage.rhs)):
            self.means.doubtful.update(stage.symbols)
        self.source.uses.add("_linear_solution")
        matrix = [[*map(self.prepared, row)] for row in stage.matrix]
        return Unpacking(stage.symbols, "_linear_solution", [matrix, [*map(self.prepared, stage.rhs)]])

    def arguments(self, stages: Iterable[Stage], *values: sp.Expr) -> list[sp.Symbol]:
        used = sp.Tuple(*values).free_symbols.union(*map(needs, stages))
        return [symbol for symbol in self.known if symbol in used]

    def shared(self, stages: Sequence[Stage]) -> None:
        """One function for a run of stages. It returns what is used outside it."""
        others = [stage for stage in self.kernel.stages if stage not in stages]
        outside = sp.Tuple(*self.kernel.outputs.values()).free_symbols.union(*map(needs, others))
        symbols = [symbol for stage in stages for symbol in stage.symbols if symbol in outside]
        source, arguments, statements = self.source, self.arguments(stages), [*map(self.statement, stages)]
        targets = source.listed(symbols)
        name = source.define("shared_terms", arguments, tuple(symbols) if symbols[1:] else symbols[0], statements)
        source.assign(targets, name, source.listed(arguments), as_list=False)
        self.known = [*symbols, *self.known]

    def output(self, name: str, value: sp.Expr, own: Sequence[Stage]) -> str:
        """The Python for an output, which calls its function."""
        source, stages = self.source, reached_stages(own, value.free_symbols)
        arguments, statements = self.arguments(stages, value), [*map(self.statement, stages)]
        if value in self.known:
            return source.names[value] + ".copy()" * any(value == p.symbol for p in self.kernel.parameters)
        formula = self.prepared(value)
        if statements and isinstance(last := statements[-1], Assignment) and last.symbol == formula:
            formula, statements = last.value, statements[:-1]
        if source.is_complex and is_real_valued(value) and not isinstance(value, sp.re | sp.im | sp.Abs):
            formula = sp.re(formula, evaluate=False)
        function = source.define(python_name(name, self.kernel.outputs), arguments, formula, statements)
        call = f"{function}({', '.join(source.listed(arguments))})"
        fixed = self.kernel.parameters and not self.varies(arguments)
        if fixed or not arguments:
            shape = f"np.shape({source.names[self.kernel.parameters[0].symbol]})" if fixed else "()"
            return f"np.full({shape}, 1.0 * {call})"
        return call

    def varies(self, symbols: Iterable[sp.Symbol]) -> bool:
        """Whether one of the symbols has a value for each point."""
        used = set(symbols).union(*map(needs, reached_stages(self.kernel.stages, symbols)))
        return any(parameter.symbol in used for parameter in self.kernel.parameters)

    def write(self) -> None:
        kernel, source, shared = self.kernel, self.source, shared_stages(self.kernel)
        for system in kernel.systems:
            source.listed(system.symbols)
        for is_system, run in groupby(shared, lambda stage: isinstance(stage, System)):
            if not is_system:
                self.shared([*run])
                continue
            for system in (stage for stage in run if isinstance(stage, System)):
                print_root(system, source, self.arguments([system]), self.prepared)
                self.known = [*system.symbols, *self.known]
        own = [stage for stage in kernel.stages if stage not in shared]
        calls = [self.output(name, value, own) for name, value in kernel.outputs.items()]
        values, bad = source.fresh("values"), source.fresh("undefined")
        source.lines += bracketed(f"{values} = [", calls, "]")
        # An infinity that no formula holds comes from a pole or an overflow.
        may_be_infinite = sp.Tuple(*formulas(kernel)).has(sp.oo, -sp.oo) or any(
            parameter.domain.infinite_values for parameter in kernel.parameters
        )
        test = f"np.isnan({values}).any(axis=0)" if may_be_infinite else f"~np.isfinite({values}).all(axis=0)"
        causes = "is undefined or overflows" + ", or a mean did not converge" * ("_tanh_sinh" in source.uses)
        source.refuse(f"({bad} := {test}).any()", f'f"at point {{{bad}.argmax()}} an output {causes}"')
        source.lines.append(f"    return Result(*(value[()] for value in {values}))")


def _with_outputs_reused(kernel: Kernel) -> Kernel:
    """The kernel with a stage for each output that is part of another."""
    for name, value in kernel.outputs.items():
        others = [other for key, other in kernel.outputs.items() if key != name]
        if sp.count_ops(value) > 4 and any(value in sp.preorder_traversal(other) for other in others):
            symbol = sp.Dummy(name, real=is_real_valued(value) or None)
            outputs = {key: other.xreplace({value: symbol}) for key, other in kernel.outputs.items()}
            stages = (*kernel.stages, Assignment(symbol, value))
            return _with_outputs_reused(replace(kernel, stages=stages, outputs=outputs))
    return kernel


def _head(kernel: Kernel, notes: Sequence[str]) -> str:
    """The docstring: the title, the equations and the notes."""
    title, *_ = docstring([kernel.title.strip() or kernel.name.strip()])
    equations = [f"    {text(equal(*equation))}" for s in kernel.systems for equation in s.equations]
    return "\n".join(docstring([kernel.title.strip() or kernel.name, "\n".join(equations), *notes]))


def plain_text(kernel: Kernel, notes: Sequence[str] = (), checks: bool = True, stated: Kernel | None = None) -> str:
    """The module, with the `notes` in its docstring. Raises NotPlainError if there can be none."""
    if kernel.has_blocks:
        raise NotPlainError("its matrices need a block equation, whose solver is not small")
    computed = _arranged(kernel)
    names = {stable_form(v): name for v, name in computed.names.items() if not v.has(Expectation)}
    source = Source(Printer(False, is_complex(computed), names), is_complex(computed), checks)
    means = Means(source)
    head = print_signature(kernel, source)
    print_arguments(kernel, source, means)
    _Writer(with_means_named(_with_outputs_reused(computed)), source, means).write()
    uses = {"np", "NamedTuple", "ArrayLike", *source.uses, *source.aliases.values()}
    imports, runtime = support(uses, own=["Array", *source.aliases])
    aliases = [f"{name} = {function}" for name, function in sorted(source.aliases.items())]
    top = [_head(stated or kernel, notes), imports, "\n".join(["Array = np.ndarray", *aliases])]
    parts = [*source.functions, print_result(kernel), "\n".join([*head, *source.lines]), *runtime]
    return "\n\n\n".join(["\n\n".join(top), *parts]) + "\n"
