"""What a caller of a plain module sees: `Result`, the signature of `evaluate` and the tests of the domain."""

from graphlib import TopologicalSorter

import sympy as sp

from resolvent.derive.backends.numpy.defaults import has_computed_default
from resolvent.derive.backends.numpy.interface import keyword_of, requirements_of
from resolvent.derive.backends.numpy.layout import WIDTH, bracketed
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.plain.means import Means
from resolvent.derive.backends.plain.source import NotPlainError, Source, literal
from resolvent.derive.calculus.dead_branches import switched_off
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter


def print_result(kernel: Kernel) -> str:
    fields = {name: python_name(name, kernel.outputs) for name in kernel.outputs}
    if "as_dict" in fields:
        raise NotPlainError("its result has a method as_dict", "Rename that output, or ")
    body = ["        return self._asdict()"]
    if any(name != field for name, field in fields.items()):
        body = bracketed("return {", [f"{literal(name)}: self.{x}" for name, x in fields.items()], "}", 8)
    lines = ["class Result(NamedTuple):", *(f"    {field}: Array" for field in fields.values())]
    return "\n".join([*lines, "", "    def as_dict(self) -> dict[str, Array]:", *body])


def _default(parameter: Parameter) -> str:
    """The default as a literal, or nothing if it has none or it is computed."""
    if parameter.default is None or has_computed_default(parameter):
        return ""
    if parameter.default.is_infinite:
        return "np.inf" if parameter.default > 0 else "-np.inf"
    number = complex(parameter.default)
    return f"{number.real!r}" + f" + {number.imag!r}j" * bool(number.imag)


def _renamed(kernel: Kernel) -> list[Parameter]:
    return [parameter for parameter in kernel.parameters if keyword_of(parameter, kernel) != parameter.name]


def print_signature(kernel: Kernel, source: Source) -> list[str]:
    """The head of `evaluate`. It also takes, as further keywords, the names that Python reserves."""
    arguments, renamed = [], _renamed(kernel)
    for parameter in kernel.parameters:
        keyword = keyword_of(parameter, kernel)
        if keyword in ("np", "Result", "ValueError", "TypeError"):
            raise NotPlainError(f"its code needs the name {keyword}", "Rename that parameter, or ")
        source.names.bind(parameter.symbol, keyword)
        is_late = parameter in renamed or has_computed_default(parameter)
        default = " | None = None" if is_late else f" = {_default(parameter)}" * bool(_default(parameter))
        arguments.append(f"{keyword}: ArrayLike{default}")
    if renamed:
        others, choices = source.fresh("names"), []
        arguments.append(f"**{others}: ArrayLike")
        for parameter in renamed:
            x, name = source.names[parameter.symbol], literal(parameter.name)
            source.lines.append(f"    {x} = {others}.pop({name}, {_default(parameter) or None}) if {x} is None else {x}")
            choices.append(f"{x} (or {parameter.name})")
        missing = [f"{source.names[p.symbol]} is None" for p in renamed if p.default is None]
        message = f'f"give {" and ".join(choices)} once, and no unknown names: got {{[*{others}]}}"'
        source.refuse(" or ".join([others, *missing]), message, "TypeError")
    head = bracketed("def evaluate(", ["*", *arguments] if arguments else [], ") -> Result:", 0)
    doc = '    """The outputs at each point of the broadcast parameters. Raises ValueError where there are none."""'
    return ['@np.errstate(all="ignore")', *head, doc]


def _convert(parameters: list[Parameter], source: Source) -> None:
    """As arrays. Casting refuses text, and complex values for a real parameter."""
    for dtype, is_complex in (("np.float64", False), ("np.complex128", True)):
        names = source.listed(p.symbol for p in parameters if p.domain.is_complex == is_complex)
        cast, listed = f'np.asarray({{}}).astype({dtype}, casting="same_kind")', ", ".join(names)
        line = f"    {listed} = ({cast.format('x')} for x in ({listed}))"
        if len(names) > 1 and len(line) <= WIDTH:
            source.lines.append(line)
        elif len(names) > 2 and len(listed) < WIDTH - 24:
            source.lines += [f"    {listed} = (", f"        {cast.format('x')}", f"        for x in ({listed})", "    )"]
        else:
            source.lines += [f"    {name} = {cast.format(name)}" for name in names]


def print_arguments(kernel: Kernel, source: Source, means: Means) -> None:
    """Make arrays of one shape of the arguments, and raise outside the domain."""
    computed = {p.symbol: p for p in kernel.parameters if has_computed_default(p)}
    _convert([p for p in kernel.parameters if p.symbol not in computed], source)
    uses = {x: [*sp.ordered(p.default.free_symbols)] for x, p in computed.items() if p.default is not None}
    for x in filter(computed.__contains__, TopologicalSorter(uses).static_order()):
        name, formula = source.names[x], means(stable_form(switched_off(unfold(computed[x].default))))
        call = f"{source.define(f'default_{name}', uses[x], formula)}({', '.join(source.listed(uses[x]))})"
        source.lines += [f"    if {name} is None:", f"        {name} = {call}"]
        _convert([computed[x]], source)
    if len(names := source.listed(p.symbol for p in kernel.parameters)) > 1:
        source.assign(names, "np.broadcast_arrays", names, as_list=True)
    for parameter in kernel.parameters:
        source.names.bind(sp.Symbol(parameter.name), source.names[parameter.symbol])
    for sentence, test in requirements_of(kernel).items():
        source.refuse(f"not np.all({source.text(means(test))})", literal(sentence))
