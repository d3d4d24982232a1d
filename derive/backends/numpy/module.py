"""A Kernel as the text of a stand-alone NumPy module."""

from collections.abc import Sequence
from dataclasses import replace

from resolvent.derive.backends.backend import Backend, Config
from resolvent.derive.backends.numpy.computed import as_computed
from resolvent.derive.backends.numpy.far import far_source
from resolvent.derive.backends.numpy.formula import print_formula
from resolvent.derive.backends.numpy.header import print_header
from resolvent.derive.backends.numpy.in_process import Running
from resolvent.derive.backends.numpy.inner import print_solved
from resolvent.derive.backends.numpy.interface import (
    print_interface,
    requirements_of,
)
from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.printer import Printer, deferring
from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.backends.numpy.stages import is_complex, print_formulas, print_stages
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.calls import Solved

MODEL = "# The model. Only `evaluate` checks the domain and answers for the accuracy."

Printer.external[Solved] = print_solved


def print_module(kernel: Kernel, config: Config, loops: Sequence[Source] = ()) -> str:
    """The module. Compiled `loops`, which end by defining `_RUN`, see each point before the NumPy code."""
    quick = config.quick and as_computed(config.quick)
    stable = None if config.guarded else quick
    if stable and (short := print_formula(kernel, stable, " ".join(config.established))):
        return short
    computed = stable or as_computed(kernel)
    model, glue = (
        (print_formulas(stable), []) if stable else print_stages(computed, replace(config, quick=quick))
    )
    *interface, signature = print_interface(kernel, requirements_of(kernel), bool(loops), bool(stable))
    own = {} if config.decimal_means else {"_MOST_DIGITS": Source("_MOST_DIGITS = 0")}
    own |= {"_Far": far_source(stable, model)} if stable else {}
    return linked(
        [Source(MODEL), *model, *interface, *glue],
        [*own.values(), *loops, signature],
        header=print_header(kernel, config.established),
        own=own,
        complex_valued=is_complex(computed),
    )


def module_text(
    kernel: Kernel, guarded: bool = False, established: Sequence[str] = (), decimal_means: bool = True
) -> str:
    """A NumPy module for Resolvent's own use, where no back end is chosen and no trial is made."""
    return print_module(kernel, Config(guarded, established, decimal_means=decimal_means))


def running_module(kernel: Kernel, guarded: bool) -> Running:
    """As `module_text` with no decimal means, but ready to run in this process, and in no other."""
    with deferring():
        model, glue = print_stages(as_computed(kernel), Config(guarded))
    return Running([*model, *glue, *print_interface(kernel, requirements_of(kernel), False, False)])


NUMPY = Backend(print_module)
