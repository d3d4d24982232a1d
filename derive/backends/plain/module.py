"""A Kernel as the text of a plain module: its equations, a function for each output, and `evaluate`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

import sympy as sp

from resolvent.derive.backends.numpy.computed import as_computed
from resolvent.derive.backends.numpy.header import lint_exceptions
from resolvent.derive.backends.numpy.layout import bracketed, docstring
from resolvent.derive.backends.numpy.library import support
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.plain.draft import Draft, NotPlainError
from resolvent.derive.backends.plain.interface import print_arguments, print_result, print_signature
from resolvent.derive.backends.plain.means import Means
from resolvent.derive.backends.plain.order import (
    shared_stages,
    with_all_of_z,
    with_means_named,
)
from resolvent.derive.backends.plain.roots import print_root
from resolvent.derive.backends.statements import Call, Statement
from resolvent.derive.kernel.stages import (
    Assignment,
    Kernel,
    LinearSystem,
    Stage,
    System,
    formulas,
    needs,
    reached_stages,
)
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.laws import Loop
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import is_real_valued, with_values
from resolvent.derive.language.steps import equal
from resolvent.derive.language.sums import Onward


class _Writer:
    """Fills a Draft, stage by stage. `known` lists the symbols that `evaluate` holds so far."""

    def __init__(self, kernel: Kernel, draft: Draft, means: Means) -> None:
        self.kernel, self.draft, self.means = kernel, draft, means
        self.known = [parameter.symbol for parameter in kernel.parameters]

    def prepared(self, formula: sp.Expr) -> sp.Expr:
        return self.means(stable_form(formula))

    def statement(self, stage: Stage) -> Statement:
        if isinstance(stage, Assignment):
            if self.means.is_doubtful(stage.value):
                self.means.doubtful.add(stage.symbol)
            return Assignment(stage.symbol, self.prepared(stage.value))
        assert isinstance(stage, LinearSystem)
        if self.means.is_doubtful(sp.Tuple(*stage.matrix, *stage.rhs)):
            self.means.doubtful.update(stage.symbols)
        matrix = [[*map(self.prepared, row)] for row in stage.matrix]
        return Call(stage.symbols, "_linear_solution", [matrix, [*map(self.prepared, stage.rhs)]])

    def arguments(self, stages: Iterable[Stage], *values: sp.Expr) -> list[sp.Symbol]:
        used = sp.Tuple(*values).free_symbols.union(*map(needs, stages))
        return [symbol for symbol in self.known if symbol in used]

    def function(self, name: str, value: sp.Expr, stages: Sequence[Stage]) -> str:
        """Define a function for the value, and return its call."""
        arguments, statements = self.arguments(stages, value), [*map(self.statement, stages)]
        formula = self.prepared(value)
        if statements and isinstance(last := statements[-1], Assignment) and last.symbol == formula:
            formula, statements = last.value, statements[:-1]
        if self.draft.is_complex and is_real_valued(value) and not isinstance(value, sp.re | sp.im | sp.Abs):
            formula = sp.re(formula, evaluate=False)
        function = self.draft.define(name, arguments, formula, statements)
        return f"{function}({', '.join(self.draft.listed(arguments))})"

    def shared(self, stages: Sequence[Stage]) -> None:
        """One function for a run of stages. It returns what is used outside it."""
        draft, outputs = self.draft, self.kernel.outputs
        others = [stage for stage in self.kernel.stages if stage not in stages]
        outside = sp.Tuple(*outputs.values()).free_symbols.union(*map(needs, others))
        symbols = [symbol for stage in stages for symbol in stage.symbols if symbol in outside]
        for symbol in (symbol for symbol in symbols if symbol.name in outputs):
            draft.names.bind(symbol, draft.fresh(f"{symbol.name}_value"))
        targets = draft.listed(symbols)
        if len(symbols) == 1:
            names = [python_name(name, outputs) for name, value in outputs.items() if value == symbols[0]]
            call = self.function([*names, f"{targets[0]}_of"][0], symbols[0], stages)
            draft.lines.append(f"    {targets[0]} = {call}")
        else:
            arguments = self.arguments(stages)
            name = draft.define("shared_terms", arguments, tuple(symbols), [*map(self.statement, stages)])
            draft.assign(targets, name, draft.listed(arguments), as_list=True)
        self.known = [*symbols, *self.known]

    def output(self, name: str, value: sp.Expr, own: Sequence[Stage]) -> str:
        """The Python for an output, with a value for each point."""
        if value in self.known:
            call = self.draft.names[value]
        else:
            stages = reached_stages(own, value.free_symbols)
            call = self.function(python_name(name, self.kernel.outputs), value, stages)
        if self.varies(value.free_symbols):
            return call
        shapes = [f"{x}.shape" for x in self.draft.listed(p.symbol for p in self.kernel.parameters)]
        return f"np.full({[*shapes, '()'][0]}, 1.0 * {call})"

    def varies(self, symbols: Iterable[sp.Symbol]) -> bool:
        """Whether one of the symbols has a value for each point."""
        used = set(symbols).union(*map(needs, reached_stages(self.kernel.stages, symbols)))
        return any(parameter.symbol in used for parameter in self.kernel.parameters)

    def write(self) -> None:
        kernel, draft, shared = self.kernel, self.draft, shared_stages(self.kernel)
        for system in kernel.systems:
            draft.listed(system.symbols)
        run: list[Stage] = []
        for stage, following in zip_longest(shared, shared[1:]):
            if isinstance(stage, System):
                print_root(stage, draft, self.arguments([stage]), self.prepared)
                self.known = [*stage.symbols, *self.known]
                continue
            run.append(stage)
            is_output = isinstance(stage, Assignment) and stage.symbol in kernel.outputs.values()
            if is_output or not isinstance(following, Assignment | LinearSystem):
                self.shared(run)
                run = []
        own = [stage for stage in kernel.stages if stage not in shared]
        calls = [self.output(name, value, own) for name, value in kernel.outputs.items()]
        values, bad = draft.fresh("values"), draft.fresh("undefined")
        draft.lines += bracketed(f"{values} = [", calls, "]")
        # An infinity that no formula holds comes from a pole or an overflow.
        may_be_infinite = sp.Tuple(*formulas(kernel)).has(sp.oo, -sp.oo) or any(
            parameter.domain.infinite_values for parameter in kernel.parameters
        )
        test = f"np.isnan({values}).any(axis=0)" if may_be_infinite else f"~np.isfinite({values}).all(axis=0)"
        causes = "an output is undefined or overflows" + ", or a mean fails" * bool(self.means.count)
        draft.refuse(f"({bad} := {test}).any()", f'f"at point {{{bad}.argmax()}} {causes}"')
        draft.lines.append(f"    return Result(*(value[()] for value in {values}))")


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
    equations = [f"    {text(equal(*equation))}" for s in kernel.systems for equation in s.equations]
    lines = docstring([kernel.title.strip() or kernel.name, "\n".join(equations), *notes])
    return "\n".join(["# Generated by Resolvent, with derive --plain.", *lint_exceptions(kernel), *lines])


def _imports(uses: Collection[str], has_parameters: bool) -> str:
    has_solver = any(name.startswith("_") and not name.startswith(("_plain_", "_mean_")) for name in uses)
    has_special = "special" in support(uses, own=["Array"])[0] or any(x.startswith("special.") for x in uses)
    lines = [f"from typing import {'Any, ' * (has_solver or has_parameters)}NamedTuple", ""]
    lines += ["import numpy as np", "from numpy import ndarray as Array"]
    return "\n".join(lines + ["from scipy import special"] * has_special)


def _refuse_by_name(kernel: Kernel) -> None:
    whole = with_values(sp.Tuple(*formulas(kernel)))
    causes = {
        "its matrices need a block equation, whose solver is not small": kernel.has_blocks,
        "it has no loop for a [recursion]": kernel.has_recursion,
        "it cannot follow a path round a spectrum": whole.has(Loop),
        "subs, minimises and maximises solve the model again, which it cannot do": whole.has(Solved),
        "it cannot pick a root by select": any(system.select for system in kernel.systems),
        "it cannot pick a root by given": any(system.given for system in kernel.systems),
        "it takes no covariance": any(isinstance(v, CovarianceValue) for v in kernel.vectors),
        "it takes no vector parameter": kernel.vectors,
        "it cannot add up an infinite sum": whole.has(Onward),
    }
    if cause := next((cause for cause, applies in causes.items() if applies), None):
        raise NotPlainError(cause)


def plain_text(kernel: Kernel, stable: Kernel, notes: Sequence[str] = (), checks: bool = True) -> str:
    """The module that states the kernel, with the notes, and computes it by the formulas of `stable`.

    Raises NotPlainError if there can be none.
    """
    _refuse_by_name(kernel)
    computed = with_all_of_z(as_computed(stable, has_switches=False))
    means = Means(draft := Draft(computed, checks))
    head = print_signature(kernel, draft)
    print_arguments(kernel, draft, means)
    _Writer(with_means_named(_with_outputs_reused(computed)), draft, means).write()
    _, runtime = support(draft.uses, own=["Array"])
    parts = [*draft.functions, print_result(kernel), "\n".join([*head, *draft.lines]), *runtime]
    top = f"{_head(kernel, notes)}\n\n{_imports(draft.uses, bool(kernel.parameters))}"
    return "\n\n\n".join([top, *parts]) + "\n"
