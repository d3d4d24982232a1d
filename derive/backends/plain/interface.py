"""What a caller of a plain module sees: `Result`, the signature of `evaluate` and the tests of the domain."""

from graphlib import TopologicalSorter

import sympy as sp

from resolvent.derive.backends.numpy.defaults import has_computed_default
from resolvent.derive.backends.numpy.interface import default_literal, keyword_of, literal, requirements_of
from resolvent.derive.backends.numpy.layout import bracketed, docstring, packed
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.plain.draft import Draft, NotPlainError
from resolvent.derive.backends.plain.means import Means
from resolvent.derive.calculus.dead_branches import switched_off
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter

_NAME, _VALUE = sp.Dummy("name"), sp.Dummy("x")


def print_result(kernel: Kernel) -> str:
    fields = {name: python_name(name, kernel.outputs) for name in kernel.outputs}
    if "as_dict" in fields:
        raise NotPlainError("its result has a method as_dict", "Rename that output")
    body = ["        return self._asdict()"]
    if any(name != field for name, field in fields.items()):
        body = bracketed("return {", [f"{literal(name)}: self.{x}" for name, x in fields.items()], "}", 8)
    lines = ["class Result(NamedTuple):", *(f"    {field}: Array" for field in fields.values())]
    return "\n".join([*lines, "", "    def as_dict(self) -> dict[str, Array]:", *body])


def _renamed(kernel: Kernel) -> list[Parameter]:
    return [parameter for parameter in kernel.parameters if keyword_of(parameter, kernel) != parameter.name]


def print_signature(kernel: Kernel, draft: Draft) -> list[str]:
    """The head of `evaluate`. It also takes, as further keywords, the names that Python reserves."""
    arguments, renamed = [], _renamed(kernel)
    for parameter in kernel.parameters:
        keyword = keyword_of(parameter, kernel)
        if keyword in ("np", "special", "Result", "ValueError", "TypeError", "float", "complex"):
            raise NotPlainError(f"its code needs the name {keyword}", "Rename that parameter")
        draft.names.bind(parameter.symbol, keyword)
        is_late = parameter in renamed or has_computed_default(parameter)
        default = (
            " = None" if is_late else f" = {default_literal(parameter)}" * bool(default_literal(parameter))
        )
        arguments.append(f"{keyword}: Any{default}")
    if renamed:
        others, choices = draft.fresh("names"), []
        arguments.append(f"**{others}: Any")
        for parameter in renamed:
            x, name = draft.names[parameter.symbol], literal(parameter.name)
            fallback = default_literal(parameter) or None
            draft.lines.append(f"    {x} = {others}.pop({name}, {fallback}) if {x} is None else {x}")
            choices.append(f"{x} (or {parameter.name})")
        missing = [f"{draft.names[p.symbol]} is None" for p in renamed if p.default is None]
        message = f'f"give {" and ".join(choices)} once, and no unknown names: got {{[*{others}]}}"'
        draft.refuse(" or ".join([others, *missing]), message, "TypeError")
    head = packed("def evaluate(", ["*", *arguments] if arguments else [], ") -> Result:", 0)
    doc = "The outputs at each point of the broadcast parameters. Raises ValueError where there are none."
    return ['@np.errstate(all="ignore")', *head, *docstring([doc], 4)]


def _convert(parameters: list[Parameter], draft: Draft) -> None:
    """As arrays of one shape. Casting refuses text, and complex values for a real parameter."""
    names = draft.listed(parameter.symbol for parameter in parameters)
    kinds = ["complex" if parameter.domain.is_complex else "float" for parameter in parameters]
    cast = '{}.astype({}, casting="same_kind")'
    if len(names) == 1:
        draft.lines.append(f"    {names[0]} = {cast.format(f'np.asarray({names[0]})', kinds[0])}")
    elif len(set(kinds)) == 1:
        draft.assign([arrays := draft.fresh("arrays")], "np.broadcast_arrays", names, as_list=False)
        draft.assign(names, "", [f"{cast.format('x', kinds[0])} for x in {arrays}"], as_list=True)
    elif names:
        draft.assign(names, "np.broadcast_arrays", names, as_list=True)
        draft.lines += [f"    {x} = {cast.format(x, kind)}" for x, kind in zip(names, kinds, strict=True)]


def _test_domain(kernel: Kernel, draft: Draft, means: Means) -> None:
    """Raise outside the domain. Parameters that have the same domain share one test."""
    requirements = requirements_of(kernel)
    for parameter in kernel.parameters:
        draft.names.bind(sp.Symbol(parameter.name), draft.names[parameter.symbol])
    for domain in dict.fromkeys(parameter.domain for parameter in kernel.parameters):
        alike = [parameter for parameter in kernel.parameters if parameter.domain == domain]
        names, demand = (
            draft.listed(p.symbol for p in alike),
            f"must be {'in ' * (str(domain)[0] in '([')}{domain}",
        )
        if len(alike) > 1 and str(domain).isalpha() and draft.checks:
            test, *_ = (requirements.pop(f"{name} {demand}") for name in names)
            label, pairs = draft.names[_NAME], [f"{literal(name)}: {name}" for name in names]
            draft.lines += bracketed(f"for {label}, {draft.names[_VALUE]} in {{", pairs, "}.items():")
            draft.lines += [
                f"        if not np.all({draft.text(test.xreplace({sp.Symbol(alike[0].name): _VALUE}))}):",
                f'            raise ValueError(f"{{{label}}} {demand}")',
            ]
    for sentence, test in requirements.items():
        draft.refuse(f"not np.all({draft.text(means(test))})", literal(sentence))


def print_arguments(kernel: Kernel, draft: Draft, means: Means) -> None:
    """Fill in the defaults that are computed, make arrays of the arguments, and test them."""
    computed = {p.symbol: p.default for p in kernel.parameters if has_computed_default(p)}
    uses = {x: [*sp.ordered(sp.S(default).free_symbols)] for x, default in computed.items()}
    for x in filter(computed.__contains__, TopologicalSorter(uses).static_order()):
        name, formula = draft.names[x], means(stable_form(switched_off(unfold(computed[x]))))
        function = draft.define(f"default_{name}", uses[x], formula)
        arrays = [f"np.multiply(1.0, {other})" for other in draft.listed(uses[x])]
        draft.lines += [f"    if {name} is None:", *packed(f"{name} = {function}(", arrays, ")", 8)]
    _convert(list(kernel.parameters), draft)
    _test_domain(kernel, draft, means)
