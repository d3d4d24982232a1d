"""The module of exact outputs: a function for each, `Result` and `evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import signature as signature_of
from types import ModuleType
from typing import Any

import sympy as sp

from resolvent.derive.backends.matrices.expressions import Code
from resolvent.derive.backends.matrices.gaps import without_gaps
from resolvent.derive.backends.matrices.terms import Term, statements
from resolvent.derive.backends.numpy.header import MARKER
from resolvent.derive.backends.numpy.interface import literal, requirements_of
from resolvent.derive.backends.numpy.layout import bracketed, docstring, packed
from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.names import LocalNames, python_name
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.calculus.matrices.gradients.conditions import diffs
from resolvent.derive.calculus.matrices.variation import DIFFS
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.matrix_kinds import Deterministic, PositiveDefinite
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.notation import as_text
from resolvent.derive.language.printing import text

_USAGE = (
    "Each output has a function, and `evaluate` returns them all and also tests the parameters' domains. A "
    "vector may be given with one axis, and is returned with one. Sizes are read from the shapes. The "
    "arithmetic is float64, so an ill-conditioned matrix loses digits, and inverting one that is singular "
    "to float64 raises ValueError. A call that overflows or underflows is redone with a wider exponent."
)
# Of the parameters and the matrices, under the author's names.
Function = Callable[[Point, Mapping[str, Any]], Any]


def _python_names(model: Model) -> tuple[dict[str, str], dict[str, str]]:
    """Of the matrices and the parameters, and of the outputs' functions."""
    names = LocalNames(["wraps", "dataclass", "Any"])
    arguments = (*model.declared, *(p.name for p in model.parameters))
    variables = {name: names[sp.Dummy(python_name(name))] for name in arguments}
    return variables, {name: names[sp.Dummy(python_name(name))] for name in model.outputs}


def function_of(module: ModuleType, model: Model, output: str) -> Function:
    """The function of one output in a loaded module. It is given only what it takes."""
    variables, functions = _python_names(model)
    function = getattr(module, functions[output])
    takes = signature_of(function).parameters

    def called(point: Point, matrices: Mapping[str, Any]) -> Any:
        numbers = {name: complex(x) if x.is_real is False else float(x) for name, x in point.items()}
        given = {variables[name]: x for name, x in {**numbers, **matrices}.items()}
        return function(**{name: given[name] for name in takes})

    return called


def _listing(title: str, lines: Iterable[str]) -> list[str]:
    block = "\n".join(f"    {line}" for line in lines)
    return [title, block] if block else []


class _Module:
    def __init__(
        self, model: Model, formulas: Mapping[str, sp.Basic], conditions: Mapping[str, Sequence[sp.Rel]]
    ) -> None:
        self.model, self.formulas, self.conditions = model, formulas, conditions
        self.use, self.all = Uses(), sp.Tuple(*formulas.values(), *sp.flatten(conditions.values()))
        used = self.all.atoms(m.Named)
        self.matrices = {
            name: x
            for name, x in model.declared.items()
            if not isinstance(x, Deterministic) and (x in used or not x.is_random)
        }
        self.parameters = {p.name: p for p in model.parameters}
        variables, self.functions = _python_names(model)
        self.variables = {name: variables[name] for name in (*self.matrices, *self.parameters)}

    def _code(self) -> Code:
        return Code(self.variables, LocalNames(self.variables.values()), self.use)

    def _demand(self, relation: sp.Basic, sentence: str) -> list[str]:
        code = self._code()
        *lines, test = statements(code(relation), {}, code.local.temporary)
        return [
            *(f"    {x}" for x in lines),
            *packed(f"{self.use('_demand')}(", [test, literal(sentence)], ")"),
        ]

    def _shown_by(self, matrices: Iterable[str]) -> dict[str, str]:
        """The code that reads each size from the shapes of these."""
        found: dict[str, str] = {}
        for name in matrices:
            for k, side in enumerate(shape := self.matrices[name].shape):
                if side.is_Symbol:
                    x = self.variables[name]
                    found.setdefault(side.name, f"{x}.shape[{k}]" if k and 1 not in shape else f"len({x})")
        return found

    def _reading(self, arguments: Sequence[str], sizes: Iterable[str], matrices: Sequence[str]) -> list[str]:
        """The lines that check the arguments, and read these sizes from those matrices."""
        names, shown = [self.variables[x] for x in arguments], self._shown_by(matrices)
        left = ", ".join(names) if names[1:] else f"({''.join(names)},)"
        keywords = ["_DECLARED", *(f"{x}={x}" for x in names)]
        lines = packed(f"{left} = {self.use('_arguments')}(", keywords, ")") if names else []
        return lines + [f"    {self.variables[size]} = {shown[size]}" for size in sizes if size in shown]

    def _needs(self, formula: sp.Basic) -> tuple[list[str], list[str]]:
        """The matrices in it, and the parameters and sizes."""
        leaves = formula.atoms(m.Named)
        plain = formula.xreplace({x: m.Zero(*x.shape) for x in leaves})
        names = {x.name for x in (*leaves, *plain.free_symbols)}
        return [x for x in self.matrices if x in names], [x for x in self.parameters if x in names]

    def _cancelled(self, name: str) -> list[m.Matrix]:
        """What the statement inverts and the formula does not, unless it takes a further matrix to tell."""
        stated, formula, kinds = self.model.outputs[name], self.formulas[name], (m.Inverse, m.LogDeterminant)
        if stated.has(Mean):
            return []
        leaves = formula.atoms(m.Named) or set(self.matrices.values())
        gone = {x.matrix for x in stated.atoms(*kinds)} - {x.matrix for x in formula.atoms(*kinds)}
        return [
            x
            for x in sp.ordered(gone)
            if x.atoms(m.Named) <= leaves and x.free_symbols <= stated.free_symbols
            if not x.has(*DIFFS, m.Mapped, m.SquareRoot) and not isinstance(x, PositiveDefinite)
        ]

    def arguments(self, name: str) -> list[str]:
        parts = sp.Tuple(self.formulas[name], *self.conditions[name], *self._cancelled(name))
        matrices, numbers = self._needs(parts)
        return [*matrices, *(x for x in numbers if x not in self._shown_by(matrices))]

    def _names(self, code: Code) -> dict[Term, Callable[[], str]]:
        """The author's names, for the parts that have one."""
        named = {**self.formulas, **self.model.matrices, **self.model.definitions}
        return {
            code.known[value]: partial(code.local.__getitem__, sp.Dummy(name))
            for name, value in named.items()
            if value in code.known
        }

    def _rank_tests(self, name: str, matrices: Sequence[str]) -> list[str]:
        """pinv(X) has a derivative in X only at full rank."""
        pairs = diffs(self.model.outputs[name])
        moved = {x for body, x in pairs if any(y.matrix == x for y in body.atoms(m.PseudoInverse))}
        lines = []
        for x in (x for x in matrices if self.matrices[x] in moved):
            matrix = self.variables[x]
            matrix = f"np.atleast_2d({matrix})" if 1 in self.matrices[x].shape else matrix
            sentence = literal(f"{name} is known only where {x} has full rank.")
            test = f"{self.use('_has_full_rank')}({matrix})"
            lines += packed(f"{self.use('_demand')}(", [test, sentence], ")")
        return lines

    def function(self, name: str) -> str:
        formula, code, arguments = self.formulas[name], self._code(), self.arguments(name)
        try:
            root = code(without_gaps(formula, self.model.outputs[name], code.adjugate))
            guards = [code.regular(x) for x in self._cancelled(name)]
        except NoRuleError as error:
            raise NoRuleError(f"{self.model.origin}, [outputs] {name}: {error}") from None
        *lines, value = statements(root, self._names(code), code.local.temporary)
        lines = [*(x for guard in guards for x in statements(guard, {}, code.local.temporary)), *lines]
        matrices, tests = [x for x in arguments if x in self.matrices], []
        symbols = {x.name for part in (*code.known, *self.conditions[name]) for x in part.atoms(sp.Symbol)}
        sizes = {x.name for x in code.known if x.is_Symbol}
        for condition in self.conditions[name]:
            claim = "exists" if self.model.outputs[name].has(Mean) else "has a formula"
            tests += self._demand(condition, f"{name} {claim} only where {text(condition)}.")
            sizes |= {x.name for x in condition.free_symbols}
        tests += self._rank_tests(name, matrices)
        for matrix in matrices:
            for k, side in enumerate(shape := self.matrices[matrix].shape):
                if not side.is_Atom and {x.name for x in side.free_symbols} <= symbols:
                    count = f"{self.variables[matrix]}.shape[{k * (1 not in shape)}]"
                    wanted = statements(self._code()(side), {}, code.local.temporary)[-1]
                    sentence = literal(f"{matrix} must be {shape[0]} by {shape[1]}.")
                    tests += packed(f"{self.use('_demand')}(", [f"{count} == {wanted}", sentence], ")")
                    sizes |= {x.name for x in side.free_symbols}
        signature = [f"{self.variables[x]}: {self.use('Any')}" for x in arguments]
        return "\n".join(
            [
                *packed(f"def {self.functions[name]}(", signature, f") -> {self.use('Any')}:", 0),
                *docstring([text(formula)], 4),
                *self._reading(arguments, [x for x in self.parameters if x in sizes], matrices),
                *tests,
                *(f"    {line}" for line in lines),
                f"    return {value}",
            ]
        )

    def declarations(self) -> str:
        def kind(parameter: Parameter) -> str:
            domain = parameter.domain
            is_size = isinstance(parameter.symbol, m.Size)
            return "size" if is_size else "complex" if domain.is_complex else domain.kind

        def side(size: sp.Expr) -> str:
            return self.variables[size.name] if size.is_Symbol else str(size)

        kinds = {name: [x.label, *map(side, x.shape)] for name, x in self.matrices.items()}
        kinds |= {name: [kind(p)] for name, p in self.parameters.items()}
        entries = [
            f"{literal(self.variables[name])}: ({', '.join(map(literal, words))}{',' * (not words[1:])})"
            for name, words in kinds.items()
        ]
        return "\n".join(bracketed("_DECLARED: dict[str, tuple[str, ...]] = {", entries, "}", 0))

    def result(self) -> str:
        fields = {name: python_name(name, self.formulas) for name in self.formulas}
        entries = [f"{literal(name)}: self.{field}" for name, field in fields.items()]
        return "\n".join(
            [
                f"@{self.use('dataclass')}(frozen=True)",
                "class Result:",
                '    """Each output: a number, a vector with one axis, or a matrix."""',
                "",
                *(f"    {field}: Any" for field in fields.values()),
                "",
                "    def as_dict(self) -> dict[str, Any]:",
                '        """The fields under the author\'s names."""',
                *bracketed("return {", entries, "}", 8),
            ]
        )

    def evaluate(self) -> str:
        """What no output needs is optional, and so is a size that a shape shows."""
        needed = {x for name in self.formulas for x in self.arguments(name)}
        matrices = [x for x in self.matrices if x in needed]
        shown, defaults = self._shown_by(matrices), dict[str, sp.Expr]()
        pending = [x for x in self.parameters if x in needed]
        for name in pending:
            if (default := self.parameters[name].default) is not None and name not in shown:
                defaults[name] = default
                pending += sorted({x.name for x in default.free_symbols} - set(pending))
        known = {*pending, *shown}
        kernel = Kernel("", "", self.model.parameters, (), {})
        tests = {
            sentence: test
            for sentence, test in requirements_of(kernel).items()
            if (names := {x.name for x in test.free_symbols}) and names <= known
            if not (len(names) == 1 and self._is_any_size(min(names)) and "must hold" not in sentence)
        }
        read = {*pending, *(x.name for test in tests.values() for x in test.free_symbols)}
        required = {*matrices, *(x for x in pending if x not in shown and x not in defaults)}
        signature = [f"{x}: Any{' = None' * (name not in required)}" for name, x in self.variables.items()]
        body = self._reading([*self.variables], [x for x in self.parameters if x in read], matrices)
        for name in sorted(defaults, key=lambda name: self._depth(name, defaults)):
            *lines, value = statements((code := self._code())(defaults[name]), {}, code.local.temporary)
            x = self.variables[name]
            body += [f"    if {x} is None:", *(f"        {y}" for y in (*lines, f"{x} = {value}"))]
        for sentence, test in tests.items():
            body += self._demand(test, f"{sentence}.")
        calls = [
            f"{function}({', '.join(self.variables[x] for x in self.arguments(name))})"
            for name, function in self.functions.items()
        ]
        return "\n".join(
            [
                *bracketed("def evaluate(", ["*"] * bool(signature) + signature, ") -> Result:", 0),
                '    """Every output. Raises ValueError if an argument is bad or an output has no value."""',
                *body,
                *bracketed("return Result(", calls, ")"),
            ]
        )

    def _is_any_size(self, name: str) -> bool:
        p = self.parameters[name]
        return (
            isinstance(p.symbol, m.Size)
            and p.domain.high == sp.oo
            and p.domain.low == int(p.domain.low_closed)
        )

    def _depth(self, name: str, defaults: Mapping[str, sp.Expr]) -> int:
        symbols = defaults[name].free_symbols if name in defaults else ()
        return 1 + max((self._depth(x.name, defaults) for x in symbols), default=0)

    def wrapped(self) -> str:
        calls = (
            packed(f"{function} = {self.use('_output')}(", [literal(name), function], ")", 0)
            for name, function in self.functions.items()
        )
        return "\n".join(line for call in calls for line in call)

    def own_names(self) -> list[str]:
        pairs = [f"{literal(name)}: {literal(x)}" for name, x in self.variables.items() if name != x]
        opening = f"evaluate = {self.use('_with_own_names')}(evaluate, {{" if pairs else ""
        return ["\n".join(bracketed(opening, pairs, "})", 0))] if pairs else []

    def header(self, remarks: Sequence[str]) -> str:
        model = self.model
        given = [f"{self.variables[name]}: {x.declaration(text)}" for name, x in self.matrices.items()]
        taken = {x for name in self.formulas for x in self.arguments(name)}
        given += [
            f"{self.variables[name]}: {'a size' if self._is_any_size(name) else p.domain}"
            for name, p in self.parameters.items()
            if name in taken or not self._is_any_size(name)
        ]
        stated = [f"{place[1]} = {as_text(x)}" for place, x in model.written.items() if place[0] == "outputs"]
        defined = [(place[1], tree) for place, tree in model.written.items() if place[0] == "definitions"]
        named = [f"{name} = {as_text(tree)}" for name, tree in defined if tree.head != "matrix"]
        paragraphs = [model.title.strip() or model.name, *_listing("Arguments:", given)]
        paragraphs += _listing("Definitions:", named)
        return "\n".join([MARKER, *docstring([*paragraphs, *_listing("Outputs:", stated), *remarks, _USAGE])])


def module_text(
    model: Model,
    formulas: Mapping[str, sp.Basic],
    conditions: Mapping[str, Sequence[sp.Rel]],
    remarks: Sequence[str] = (),
) -> str:
    """`formulas` hold no diff and no mean. Each has a value only where its `conditions` hold."""
    module = _Module(model, formulas, conditions)
    first = [module.declarations(), *map(module.function, formulas), module.result(), module.evaluate()]
    last = [module.wrapped(), *module.own_names()]
    pieces = ([module.use.source(piece) for piece in part] for part in (first, last))
    return linked(*pieces, header=module.header(remarks), complex_valued=False)
