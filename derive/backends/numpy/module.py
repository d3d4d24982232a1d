"""A Kernel as the text of a stand-alone NumPy module."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import sympy as sp

from resolvent.derive.backends.numpy.defaults import (
    with_switches,
)
from resolvent.derive.backends.numpy.header import print_header
from resolvent.derive.backends.numpy.interface import (
    print_interface,
    requirements_of,
    within_rounding,
)
from resolvent.derive.backends.numpy.library import support_for
from resolvent.derive.backends.numpy.stages import is_complex, print_stages
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Kernel, rewritten
from resolvent.derive.language.forms import defined_where

# Another back end: (kernel, tests of the domain, reach) -> sources that end by defining `_RUN`, or none if it
# cannot take the kernel, and a sentence for the docstring.
Compiler = Callable[[Kernel, Sequence[sp.Basic], float], tuple[list[str], str]]


def _refusing(kernel: Kernel) -> Kernel:
    """The kernel whose outputs are undefined where a condition fails at the root."""
    late = [c for c in kernel.conditions if not is_explicit(c, kernel.parameters)]
    outputs = dict(kernel.outputs)
    for condition in late:
        outputs = {name: defined_where(v, within_rounding(condition)) for name, v in outputs.items()}
    return replace(kernel, outputs=outputs)


def module_text(
    kernel: Kernel,
    guarded: bool = False,
    established: Sequence[str] = (),
    compiler: Compiler | None = None,
    reach: float = 0,
    decimal_means: bool = True,
) -> str:
    """The module. A `guarded` one bounds its rounding errors, and redoes the bad points with more digits.

    With a `reach` it does so only at magnitudes beyond that factor of 1.
    `established` holds sentences for the docstring on what is known of the branch and the accuracy.
    Without `decimal_means`, a point fails where a quadrature would need decimal arithmetic.
    """
    requirements, computed = requirements_of(kernel), _refusing(with_positive_roots(kernel))
    # SymPy cannot sort a formula that holds nan, and both print alike.
    computed = rewritten(with_switches(computed), lambda formula: formula.xreplace({sp.nan: sp.zoo}))
    compiled, sentence = compiler(computed, list(requirements.values()), reach) if compiler else ([], "")
    *interface, signature = print_interface(kernel, requirements, bool(compiled))
    own = [
        *interface,
        *print_stages(computed, guarded, reach),
        *([] if decimal_means else ["_MOST_DIGITS = 0"]),
    ]
    imports, runtime = support_for("\n".join([*own, *compiled, signature]), is_complex(kernel))
    aliases = [source for source in runtime if ": TypeAlias = " in source and "def " not in source]
    rest = [source for source in runtime if source not in aliases]
    head = "\n\n".join([print_header(kernel, [*established, sentence]), imports, "\n".join(aliases)])
    module = head
    for previous, source in pairwise(["def ", *own, *rest, *compiled, signature]):
        constants = not any(re.search("^(def|class) ", part, re.MULTILINE) for part in (previous, source))
        module += ("\n" if constants else "\n\n\n") + source
    return module + "\n"
