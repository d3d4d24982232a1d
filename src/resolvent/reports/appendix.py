"""A derivation as a section of a paper: the model, the steps and the checks. It needs only amsmath."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from textwrap import wrap

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language import matrix_kinds as kinds
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.line_breaking import LINE, Displays
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.naming import among, constant, is_taken, typeset
from resolvent.derive.language.notation import as_latex as written
from resolvent.derive.language.notation import names_in
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.prose import closed, sentence, words
from resolvent.derive.language.steps import DEFINITIONS, Step, as_latex, equal
from resolvent.derive.language.written import Tree
from resolvent.reports.statement import domain
from resolvent.reports.targets import Target

# The name of a check, its verdict, what it catches, and its evidence.
CheckRow = tuple[str, str, str, str]
# Each row of the table is a `tabular`, so that a page can end after any. A row has at most so many letters.
LONGEST_CELL = 500
# The width of the evidence, in ems.
CELL = 15.0
_COLUMNS = (
    r"@{}p{0.36\linewidth}@{\hspace{0.03\linewidth}}p{0.13\linewidth}@{\hspace{0.02\linewidth}}"
    r"p{0.459\linewidth}@{}"
)
_SETTINGS = r"""\begingroup
\providecommand{\mathbb}{\mathbf}\providecommand{\mathfrak}{\mathbf}
\providecommand{\varkappa}{\mathrm{varkappa}}
\allowdisplaybreaks \jot=5pt \relpenalty=9000 \binoppenalty=9000 \tolerance=2000 \emergencystretch=\linewidth
\renewenvironment{enumerate}{\list{\textbf{Step \arabic{enumi}.}}{\usecounter{enumi}%
  \leftmargin=0pt \labelwidth=0pt \itemindent=\labelsep}}{\endlist}
\csname c@MaxMatrixCols\endcsname=40"""
_CITED = "The equation numbers that the steps and the checks cite are those of the original paper."
_NOTATION = (
    (r"\mathbb{E}_", (), r"a variable of $\mathbb{E}$ is standard normal unless its law is given"),
    (r"\Phi", ("Phi", "Φ"), r"$\Phi$ is the standard normal distribution function"),
    (r"\varphi", ("varphi",), r"$\varphi$ is the standard normal density"),
    (r"\theta", ("theta", "θ"), r"$\theta$ is the unit step"),
    (r"\mathrm{MP}", ("MP",), r"$\mathrm{MP}$ is the Marchenko--Pastur law"),
    (r"^{+}", (), r"a superscript $+$ marks the pseudoinverse"),
)


def appendix_target(name: str | Path, force: bool = False) -> Target:
    if Path(name).suffix.lower() != ".tex":
        raise InputError(f"the appendix {name} is LaTeX. End its name in .tex.")
    return Target(Path(name), force)


def _listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if items[1:] else items[0]


def _is(noun: str, items: Sequence[object]) -> str:
    return f"The {noun}s are" if len(items) > 1 else f"The {noun} is"


class _Statement:
    """The paragraphs that state one model. `supplied` are the parameters that an earlier one computes."""

    def __init__(self, model: Model, displays: Displays) -> None:
        self.model, self.displays, self.math = model, displays, displays.inline
        self._nodes = [node for tree in model.written.values() for node in tree.walk()]

    def _parameter(self, parameter: Parameter) -> str:
        remarks = [f"with {self.math(latex(link))}" for link in parameter.given]
        if parameter.name in self.model.supplied:
            remarks.append("from above")
        elif parameter.default is not None:
            remarks.append(f"by default {self.math(latex(parameter.default))}")
        return self.math(domain(parameter)[1]) + f" ({', '.join(remarks)})" * bool(remarks)

    def parameters(self) -> Iterator[str]:
        model, x = self.model, sp.Dummy("x", real=True)
        items = [*map(self._parameter, model.parameters)]
        for vector in model.vectors.values():
            items.append(f"a {vector.sign} vector {self.math(latex(vector))}")
        for name, f in model.functions.items():
            value = latex(sp.Eq(sp.Function(name)(x), f(x), evaluate=False)) if f else typeset(name)
            items.append(f"the function {self.math(value)}")
        if items:
            yield f"{_is('parameter', items)} {_listed(items)}."

    def _law(self, matrix: m.Named) -> tuple[str, str]:
        """Its shape, and the rest of a sentence about it."""

        def listed(values: Iterable[sp.Basic]) -> str:
            return _listed([self.math(latex(value)) for value in values])

        def normal(variance: sp.Expr) -> str:
            return self.math(rf"\mathcal{{N}}(0, {latex(variance)})")

        rows, columns = (f"({latex(size)})" if size.is_Add else latex(size) for size in matrix.shape)
        shape = rows if matrix.shape[1] == 1 else rf"{rows} \times {columns}"
        match matrix:
            case kinds.Gaussian():
                law = f"has independent {normal(matrix.variance)} entries"
            case kinds.Wigner():
                law = f"is symmetric, with independent {normal(matrix.variance)} entries above the diagonal"
                law += " and twice that variance on it"
            case kinds.Diagonal():
                law = f"is diagonal, with the values {listed(matrix.entries)}"
                law += f" in the shares {listed(matrix.weights)}"
            case kinds.Blocks():
                cells = r" \\ ".join(" & ".join(map(latex, row)) for row in matrix.rows)
                law = "is " + self.math(
                    rf"\begin{{bmatrix}} {cells} \end{{bmatrix}} \otimes {constant('I', True)}"
                )
            case kinds.Covariance():
                law = "is deterministic and positive semidefinite"
            case kinds.Arbitrary():
                law = "is arbitrary"
            case kinds.Symmetric() | kinds.PositiveDefinite() | kinds.Orthogonal():
                law = f"is {matrix.label.replace('_', ' ')}"
            case _:
                law = f"is {sentence(matrix.declaration(text), self.displays)}"
        return shape, law

    def matrices(self) -> Iterator[str]:
        model = self.model
        shares = [self.math(rf"{latex(size)} \propto {latex(share)}") for size, share in model.sizes.items()]
        if shares[1:]:
            rows = (" : ".join(map(latex, row)) for row in (model.sizes, model.sizes.values()))
            yield f"The sizes tend to infinity in the proportions {self.math(' = '.join(rows))}."
        elif shares:
            yield f"The size {self.math(latex(*model.sizes))} tends to infinity."
        declared = [x for name, x in model.matrices.items() if isinstance(x, m.Named) and x.name == name]
        for (shape, law), run in groupby(declared, self._law):
            *others, last = list(run)
            names = [
                *(self.math(latex(x)) for x in others),
                self.math(rf"{latex(last)} \in \mathbb{{R}}^{{{shape}}}"),
            ]
            subject = "Each of" if others else "The vector" if last.shape[1] == 1 else "The matrix"
            yield f"{subject} {_listed(names)} {law}."
        if (random := [self.math(latex(x)) for x in declared if x.is_random])[1:]:
            yield f"{_listed(random)} are independent."

    def _with_laws(self, tree: Tree) -> Tree:
        """With the author's names for laws."""
        for name, law in self.model.laws.items():
            if tree.head == "law" and tree.parts and tree.meaning == law:
                return replace(tree, meaning=sp.Symbol(name))
        is_opened = self.model.laws and tree.head != "defined"
        return replace(tree, parts=tuple(map(self._with_laws, tree.parts))) if is_opened else tree

    def _formula(self, formula: sp.Basic, *place: object) -> str:
        """As it was written, or else as SymPy has it."""
        tree = self.model.tree(formula, *place)
        return written(self._with_laws(tree)) if tree is self.model.written.get(place) else latex(formula)

    def _function(self, name: str, function: sp.Lambda) -> str:
        for call in self._nodes:
            if call.head == "macro" and call.data[0] == name:
                variables = ", ".join(written(Tree("name", x)) for x in call.data[1])
                return f"{typeset(name)}({variables}) = {written(self._with_laws(call.parts[0]))}"
        return latex(equal(sp.Function(name)(*function.variables), function.expr))

    def definitions(self) -> Iterator[str]:
        model = self.model
        values = {n: x for n, x in model.matrices.items() if not (isinstance(x, m.Named) and x.name == n)}
        values |= model.definitions
        # In the author's order.
        order = [place[1] for place in model.written if place[0] == "definitions" and place[1] in values]
        lines = [self._function(name, function) for name, function in model.macros.items()]
        lines += (latex(equal(name, law)) for name, law in model.laws.items())
        for name in dict.fromkeys([*order, *values]):
            lines.append(f"{typeset(name)} = {self._formula(values[name], 'definitions', name)}")
        if lines:
            yield from ("Define", *self.displays(lines))

    def functions_of_matrices(self) -> Iterator[str]:
        """The two kinds are written alike."""
        for head, part in (("entrywise", "entry"), ("spectral", "eigenvalue")):
            arguments = dict.fromkeys(written(x.parts[1]) for x in self._nodes if x.head == head)
            if arguments:
                yield f"A function of {_listed([*map(self.math, arguments)], 'or')} acts on each {part}."

    def system(self) -> Iterator[str]:
        model = self.model
        if not model.unknowns:
            return
        unknowns = [self.math(domain(unknown)[1]) for unknown in model.unknowns]
        several, subject = len(unknowns) > 1, f"The unknown{'s' * (len(unknowns) > 1)} {_listed(unknowns)}"
        if model.equations:
            yield f"{subject} solve{'s' * (not several)}"
            yield from self.displays(
                [
                    " = ".join(self._formula(side, "equations", i, k) for k, side in enumerate(equation))
                    for i, equation in enumerate(model.equations)
                ]
            )
        else:
            goal = model.select if model.select in ("minimum", "maximum") else "stationary point"
            yield f"{subject} {'are' if several else 'is'} a {goal} of"
            yield from self.displays(
                [f"{typeset('potential')} = {self._formula(model.potential, 'potential')}"]
            )
        if model.given:
            yield f"The root must have {_listed([self.math(latex(link)) for link in model.given])}."
        starts = [
            self.math(f"{latex(u.symbol)} = {latex(u.start)}") for u in model.unknowns if u.start is not None
        ]
        if starts:
            way = "iteration" if model.select == "iteration" else "search for the root"
            yield f"The {way} starts from {_listed(starts)}."

    def recursion(self) -> Iterator[str]:
        if not (recursion := self.model.recursion):
            return
        lines = []
        for word, mark in (("initial", "(0)"), ("next", r"\mathrm{next}")):
            for state in recursion.states:
                formula = self._formula(getattr(state, word), "recursion", state.name, word)
                lines.append(f"{{{typeset(state.name)}}}^{{{mark}}} = {formula}")
        steps = self.math(self._formula(recursion.steps, "recursion", "steps"))
        yield f"This recursion takes {steps} steps. Elsewhere a state stands for its last value."
        yield from self.displays(lines)

    def outputs(self) -> Iterator[str]:
        model = self.model
        for optimised in model.optimised:
            objective = self._formula(optimised.objective, "optimised", optimised.parameter.name)
            verb = "minimises" if optimised.select == "minimum" else "maximises"
            yield f"The parameter {self._parameter(optimised.parameter)} {verb} {self.math(objective)}."
        sides = [(typeset(name), self._formula(x, "outputs", name)) for name, x in model.outputs.items()]
        # A model that was built from another has its outputs from the steps.
        stated = [f"{a} = {b}" for a, b in sides if a != b and not model.preamble]
        names = _listed([self.math(name) for name, _ in sides])
        limits = ", in the limit of large sizes" * bool(model.sizes)
        yield f"{_is('output', sides)} {names}{limits}{':' if stated else '.'}"
        yield from self.displays(stated)

    def __str__(self) -> str:
        parts = self.parameters, self.matrices, self.definitions, self.system, self.recursion, self.outputs
        return "\n".join(line for part in (*parts, self.functions_of_matrices) for line in part())


def _names(model: Model) -> set[str]:
    declared = (*(p.symbol for p in model.parameters), *model.determined, *model.sizes)
    tables = model.functions, model.vectors, model.macros, model.laws, model.definitions, model.matrices
    return {*map(str, declared), *model.outputs}.union(*tables, *map(names_in, model.written.values()))


def _table(checks: Sequence[CheckRow], models: Sequence[str], displays: Displays) -> Iterator[str]:
    def row(*cells: str) -> str:
        body = " &\n".join(rf"\raggedright {cell}" for cell in cells)
        return (
            f"\\noindent\\begin{{tabular}}[t]{{{_COLUMNS}}}\n{body} \\tabularnewline\n\\end{{tabular}}\\par"
        )

    rule = r"\nobreak\smallskip\hrule\smallskip"
    yield from (
        r"\par\medskip\hrule\nobreak\smallskip",
        row("Check", "Result", "Evidence") + rule + r"\nobreak",
    )
    for name, verdict, catches, detail in checks:
        owner, _, what = (
            name.rpartition(": ") if name.startswith(tuple(f"{x}: " for x in models)) else ("", "", name)
        )
        title = words(f"{owner}: ") * bool(owner and models[1:]) + sentence(what, displays)
        cells = [
            rf"{title}\\ \emph{{Catches {words(catches)}.}}",
            " ".join(rf"\mbox{{{x}}}" for x in verdict.split()),
        ]
        cells[1] = cells[1] if verdict == "pass" else rf"\textbf{{{cells[1]}}}"
        for part in wrap(detail, LONGEST_CELL) or [""]:
            yield row(*cells, sentence(_tidied(part), Displays(line=CELL)))
            cells = ["", ""]
        yield rule


def _tidied(evidence: str) -> str:
    """With a comma after each value of a point, and without the endless digits of 1/3."""
    evidence = re.sub(r"(?<=\w)(=[^\s,;:]+) (?=\w+=|\w+ is )", r"\1, ", evidence)
    return re.sub(r"(=-?\d+\.\d{6})\d{6,}(?![\dej+-])", r"\1…", evidence)


def _summary(checks: Sequence[CheckRow]) -> str:
    verdicts = [verdict for _, verdict, *_ in checks]
    if not checks:
        return r"\textbf{Nothing was checked.} The derivation above has not been compared with anything."
    if failed := verdicts.count("FAIL"):
        return rf"\textbf{{{failed} of the {len(checks)} checks failed, so do not rely on this derivation.}}"
    if set(verdicts) != {"pass"}:
        return r"\textbf{A check could compare nothing, so this derivation is not confirmed.}"
    return "The derived formulas were evaluated and compared as follows. Every check passed."


def _merged(steps: Iterable[Step]) -> list[Step]:
    """Steps in a row that have one reason, as one step."""
    runs = groupby(steps, lambda step: step.reason)
    return [Step(reason, tuple(x for step in run for x in step.formulas)) for reason, run in runs]


def section(model: Model, steps: Sequence[Step], checks: Sequence[CheckRow]) -> str:
    """The text of the section. With no checks it says that nothing was checked."""
    displays, formulas = (
        Displays(numbered=True, line=LINE),
        [formula for step in steps for formula in step.formulas],
    )
    with among(formulas, set[str]().union(*map(_names, model.parts))):
        statement = "\n\n".join(str(_Statement(part, displays)) for part in model.parts)
        derivation = as_latex(
            _merged(x for x in steps if x.reason != DEFINITIONS or not model.written), displays
        )
        table = list(_table(checks, [part.name for part in model.parts], displays)) if checks else []
        notes = [
            note for mark, names, note in _NOTATION if mark in statement + derivation and not is_taken(*names)
        ]
    lines = [
        "% A section to \\input into a paper that loads amsmath. Written by resolvent derive --appendix.",
        _SETTINGS,
        rf"{{\raggedright\section{{{words(model.title or f'The derivation of {model.name}')}}}}}",
        r"\subsection{Model}",
        statement,
        *([f"Throughout, {_listed(notes)}."] if notes else []),
        r"\subsection{Derivation}",
        *([_CITED] if any(re.search(r" \(\d\d?\)", step.reason) for step in steps) else []),
        derivation,
        r"\subsection{Checks}",
        _summary(checks),
        *([r"\begingroup\small", *table, r"\endgroup"] if table else []),
        r"\par\endgroup",
    ]
    return closed("\n".join(lines)) + "\n"
