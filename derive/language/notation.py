"""A written formula as text in the file syntax, and as LaTeX. The order of its terms is the author's."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from resolvent.derive.language import naming, printing
from resolvent.derive.language.matrices import ANY, Matrix
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.operators import BigO, Limit, Substitution, Total
from resolvent.derive.language.sums import Series
from resolvent.derive.language.tensors import Hadamard, Kronecker
from resolvent.derive.language.vectors import Entry, Length
from resolvent.derive.language.written import BINDERS, Tree

_SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(5)
_CONSTANTS = {"inf": ("inf", r"\infty"), "nan": ("nan", r"\text{NaN}")}
_BINDERS = {head: kind for kind, head in BINDERS.items()}
_SIGNS = {node.label: node.sign for node in (Kronecker, Hadamard)}
_NAMING = (*_BINDERS, "terms", "entry", "length", "subs")
# In LaTeX a power of these needs brackets.
_OPEN = ("diff", "gradient", "jacobian", "limit", "series", "terms", "quadrature", "subs")
# The letter of each function, and the other names that it gives way to.
_LETTERS = {"normal_cdf": ("Phi", "Φ"), "normal_pdf": ("varphi", "phi", "φ"), "heaviside": ("theta", "θ")}
RELATIONS = {"==": "=", "!=": r"\neq", "<=": r"\leq", ">=": r"\geq"}


def _number(value: Fraction) -> str:
    """A decimal, or a quotient if the decimal does not end."""
    places = value.denominator.bit_length()
    if (scaled := value * 10**places).denominator > 1:
        return str(value)
    digits = str(scaled.numerator)
    number = Decimal(f"{digits.rstrip('0') or 0}e{len(digits) - len(digits.rstrip('0')) - places}")
    return (
        "0" if not value else f"{number:f}" if -5 < number.adjusted() < 7 else f"{number:e}".replace("+", "")
    )


def _stem(name: str) -> str:
    return name.partition("#")[0]


def names_in(tree: Tree) -> set[str]:
    """Every name, also inside definitions. Those of bound variables are without their marks."""
    names = set()
    for node in tree.walk():
        if node.head in ("name", "defined", "apply", "diff", "O", "entrywise", "spectral", *_NAMING):
            names.add(node.data)
        elif node.head == "macro":
            names.update(filter(None, node.data[:1]))
        elif node.head in ("mean", "limit", "matrix"):
            names.update({"mean": node.data, "limit": node.data[:1], "matrix": node.data[1:]}[node.head])
    return set(map(_stem, names))


class _Notation:
    def __init__(self, latex: bool, sized: bool = False) -> None:
        # Under kron, vec or diag nothing else may tell the size of I.
        self.latex, self.sized = latex, sized

    def __call__(self, tree: Tree, least: int = _SUM) -> str:
        text, level = self._printed(tree)
        return text if level >= least else self._bracketed(text)

    def _bracketed(self, text: str) -> str:
        return rf"\left({text}\right)" if self.latex else f"({text})"

    def _name(self, name: str) -> str:
        name = _stem(name)
        return naming.typeset(name) if self.latex else name

    def _call(self, name: str, arguments: Iterable[str]) -> str:
        head = printing.operator_name(name) if self.latex else name
        return head + self._bracketed(", ".join(arguments))

    def _printed(self, tree: Tree) -> tuple[str, int]:
        parts, data = tree.parts, tree.data
        match tree.head:
            case "kron" | "hadamard" | "vec" | "diag" if not self.sized:
                return _Notation(self.latex, sized=True)._printed(tree)
            case "identity" if self.sized and ANY not in tree.meaning.shape:
                name, size = naming.constant("I", self.latex), self(parts[0])
                return f"{name}_{{{size}}}" if self.latex else f"{name}({size})", _ATOM
            case "number" if isinstance(tree.meaning, Matrix):
                return naming.constant("I", self.latex), _ATOM
            case "number":
                text = _number(data)
                level = _PRODUCT if "/" in text or (self.latex and "e" in text) else _ATOM
                if self.latex and "e" in text:
                    text = (text.replace("e", r" \cdot 10^{") + "}").removeprefix(r"1 \cdot ")
                return text, min(level, _SIGNED if data < 0 else _ATOM)
            case "constant" if data in ("pi", "i"):
                return naming.constant(data, self.latex), _ATOM
            case "constant":
                return _CONSTANTS[data][self.latex], _ATOM
            case "name" | "defined":
                return self._name(data), _ATOM
            case "sum":
                terms = (f" {sign} {self(part, _PRODUCT)}" for sign, part in zip(data, parts, strict=True))
                return "".join(terms).removeprefix(" + ").replace("+ -", "- ").strip(), _SUM
            case "product":
                return self._product(tree), _PRODUCT
            case "negate":
                return f"-{self(parts[0], _PRODUCT)}", _SIGNED if parts[0].head != "product" else _PRODUCT
            case "power" if self.latex:
                return f"{{{self(parts[0], _ATOM)}}}^{{{self(parts[1])}}}", _POWER
            case "power":
                return f"{self(parts[0], _ATOM)}^{self(parts[1], _ATOM)}", _POWER
            case "transpose":
                base = self(parts[0], _ATOM)
                return (rf"{{{base}}}^{{\top}}", _POWER) if self.latex else (f"{base}.T", _ATOM)
            case "inv" if self.latex:
                return f"{{{self(parts[0], _ATOM)}}}^{{-1}}", _POWER
            case "pinv" if self.latex:
                return f"{{{self(parts[0], _ATOM)}}}^{{+}}", _POWER
            case "norm" if self.latex:
                return rf"\left\|{self(parts[0])}\right\|", _ATOM
            case "tr" if getattr(parts[0].meaning, "shape", None) == (1, 1) and parts[0].head != "stack":
                return self._printed(parts[0])
            case "relation" if data in ("<", ">", *RELATIONS):
                sign = RELATIONS.get(data, data) if self.latex else data.replace("==", "=")
                return f"{self(parts[0])} {sign} {self(parts[1])}", _SUM
        return self._operation(tree), _POWER if self.latex and tree.head in _OPEN else _ATOM

    def _product(self, tree: Tree) -> str:
        text, before = self(tree.parts[0], _PRODUCT), tree.parts[0]
        for operator, part in zip(tree.data[1:], tree.parts[1:], strict=True):
            if self.latex and operator == "/":
                text = rf"\frac{{{self(before) if text == self(before, _PRODUCT) else text}}}{{{self(part)}}}"
            elif self.latex:
                factor = self(part, _POWER)
                text += (r" \cdot " if factor.lstrip("{")[0].isdigit() else r"\, ") + factor
            else:
                text += (" @ " if operator == "@" else operator) + self(part, _POWER)
        return text

    def _operation(self, tree: Tree) -> str:
        parts, data, latex = [self(part) for part in tree.parts], tree.data, self.latex
        match tree.head:
            case "call" if latex and data in ("sqrt", "abs"):
                return rf"\sqrt{{{parts[0]}}}" if data == "sqrt" else rf"\left|{parts[0]}\right|"
            case "call" if latex and data in _LETTERS and not naming.is_taken(*_LETTERS[data]):
                return f"\\{_LETTERS[data][0]}{self._bracketed(parts[0])}"
            case "call":
                return self._call(data, parts)
            case "apply":
                return self._name(data) + self._bracketed(parts[0])
            case "kron" | "hadamard" if latex:
                return self._bracketed(f" {_SIGNS[tree.head]} ".join(self(x, _POWER) for x in tree.parts))
            case "inv" | "pinv" | "tr" | "det" | "logdet" | "norm" | "kron" | "hadamard" | "vec" | "diag":
                return self._call(tree.head, parts)
            case "gradient" | "jacobian":
                is_turned = tree.head == "jacobian" and tree.parts[1].meaning.shape[1] == 1
                over = self(Tree("transpose", None, tree.parts[1:])) if is_turned else parts[1]
                return rf"\nabla_{{{over}}}\left[{parts[0]}\right]" if latex else f"diff({parts[0]}, {over})"
            case "average":
                return Mean.written(latex, *parts)
            case "terms":
                return Series.written(latex, parts[0], self._name(data), *parts[1:])
            case "diff":
                return Total.written(latex, parts[0], self._name(data))
            case "mean":
                over, law = ", ".join(map(self._name, data)), parts[1] * bool(tree.parts[1].parts)
                if latex:
                    over += rf" \sim {law}" * bool(law)
                    return rf"\mathbb{{E}}_{{{over}}}\left[{parts[0]}\right]"
                return f"E({parts[0]}, {over if len(data) == 1 else f'[{over}]'}{', law=' * bool(law)}{law})"
            case "series" | "quadrature" | "prox" | "moreau":
                return _BINDERS[tree.head].written(latex, parts[0], self._name(data), *parts[1:])
            case "macro" if data[0]:
                return self._name(data[0]) + self._bracketed(", ".join(parts[1:]))
            case "entry":
                return Entry.written(latex, self._name(data), parts[0])
            case "length":
                return Length.written(latex, self._name(data))
            case "subs":
                return Substitution.written(latex, parts[0], self._name(data), parts[1])
            case "limit":
                return Limit.written(latex, parts[0], self._name(data[0]), parts[1], str(data[1]))
            case "O":
                return BigO.written(latex, parts[0], self._name(data), parts[1])
            case "spectral" if parts[0] == self._call("exp", [self._name(data)]):
                return self._call("exp" if latex else "expm", parts[1:])
            case "entrywise" | "spectral" if latex:
                body, variable = tree.parts[0], self._name(data)
                if body.head in ("call", "apply") and [*map(self, body.parts)] == [variable]:
                    return self(replace(body, parts=tree.parts[1:], meaning=tree.meaning))
                return rf"\left[{variable} \mapsto {parts[0]}\right]{self._bracketed(parts[1])}"
            case "stack" if latex:
                rows = (" & ".join(parts[k * data[1] : (k + 1) * data[1]]) for k in range(data[0]))
                return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"
            case "entrywise" | "spectral":
                return self._call(tree.head, parts)
        return printing.latex(tree.meaning) if latex else printing.text(tree.meaning)


def _written(tree: Tree, latex: bool) -> str:
    with naming.among(names=names_in(tree)):
        return _Notation(latex)(tree)


def as_text(tree: Tree) -> str:
    return _written(tree, latex=False)


def as_latex(tree: Tree) -> str:
    return _written(tree, latex=True)
