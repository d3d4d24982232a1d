"""Which stages a plain module computes once for all, and which inside the one output that needs them."""

from collections import Counter
from dataclasses import replace

import sympy as sp

from resolvent.derive.backends.plain.draft import NotPlainError
from resolvent.derive.kernel.stages import (
    Assignment,
    Kernel,
    Stage,
    System,
    inputs,
    moving_stages,
    needs,
    reached_stages,
    rewritten,
    stage_formulas,
)
from resolvent.derive.language.expectation import Expectation


def with_means_named(kernel: Kernel) -> Kernel:
    """The kernel with a stage for each mean that would otherwise be computed more than once."""
    groups = [*map(stage_formulas, kernel.stages), *([value] for value in kernel.outputs.values())]
    counts: Counter[sp.Expr] = Counter()
    for stage, formulas in zip([*kernel.stages, *kernel.outputs], groups, strict=True):
        for mean in sp.ordered(sp.Tuple(*formulas).atoms(Expectation)):
            if not isinstance(stage, System):
                counts[mean] += 1
            elif mean.free_symbols <= inputs(stage):
                counts[mean] += 2
    known = {p.symbol for p in kernel.parameters}.union(*(stage.symbols for stage in kernel.stages))
    repeated = [mean for mean, count in counts.items() if count > 1 and mean.free_symbols <= known]
    if not repeated:
        return kernel
    # One that holds no other comes first, so that each stage needs only earlier ones.
    mean = min(repeated, key=lambda mean: len(mean.atoms(Expectation)))
    taken = {symbol.name for symbol in known}
    name = kernel.names.get(mean) or next(f"mean{k}" for k in range(1, 10**6) if f"mean{k}" not in taken)
    facts = {fact: True for fact in ("real", "positive", "nonnegative") if getattr(mean, f"is_{fact}")}
    symbol = sp.Dummy(name, **facts)
    place = max((i + 1 for i, s in enumerate(kernel.stages) if mean.has(*s.symbols)), default=0)
    named = rewritten(kernel, lambda formula: formula.xreplace({mean: symbol}))
    stages = (*kernel.stages[:place], Assignment(symbol, mean), *named.stages[place:])
    return with_means_named(replace(named, stages=stages))


def with_all_of_z(kernel: Kernel) -> Kernel:
    """The kernel in which a system that is followed along z holds every formula that moves with z."""
    stages = list(kernel.stages)
    for index, system in enumerate(stages):
        if isinstance(system, System) and system.spectral is not None:
            for stage in [*moving_stages(replace(kernel, stages=kernel.stages[:index]), system.spectral)][
                ::-1
            ]:
                if needs(stages[index]).isdisjoint(stage.symbols):
                    continue
                if not isinstance(stage, Assignment):
                    raise NotPlainError(f"two systems have to be followed together along {system.spectral}")
                pasted = {stage.symbol: stage.value}
                alone = replace(kernel, stages=(stages[index],))
                stages[index] = rewritten(alone, lambda f, pasted=pasted: f.xreplace(pasted)).stages[0]  # type: ignore[misc]
    return replace(kernel, stages=tuple(stages))


def shared_stages(kernel: Kernel) -> list[Stage]:
    """The systems, what they need, and what several outputs need."""
    uses = Counter(s for f in kernel.outputs.values() for s in reached_stages(kernel.stages, f.free_symbols))
    shared = [stage for stage in kernel.stages if isinstance(stage, System) or uses[stage] > 1]
    return reached_stages(kernel.stages, (symbol for stage in shared for symbol in stage.symbols))
