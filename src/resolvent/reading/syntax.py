"""Text to a syntax tree. The tree says what was written; other modules say what it means."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeVar

from resolvent.derive.language.errors import InputError
from resolvent.reading import limits
from resolvent.reading.names import canonical, quoted

_T = TypeVar("_T")


class Place(NamedTuple):
    text: str = ""
    offset: int = 0

    def error(self, cause: str, advice: str = "") -> InputError:
        where = "the end" if self.offset >= len(self.text) else f"character {self.offset + 1}"
        position = f" at {where} of {quoted(self.text, self.offset)}" if self.text else ""
        return InputError(f"{cause}{position}. {advice}".rstrip())

    def run(self, step: Callable[..., _T], *arguments: object) -> _T:
        """The result of the step. A refusal is reported at this place."""
        try:
            return step(*arguments)
        except InputError as error:
            raise self.error(f"{error},") from None


@dataclass(frozen=True)
class Node:
    place: Place

    @property
    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(frozen=True)
class Number(Node):
    value: Fraction
    imaginary: bool = False


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Branch(Node):
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(frozen=True)
class Operation(Branch):
    kind: Literal["negate", "power", "root", "transpose"]


@dataclass(frozen=True)
class Chain(Branch):
    """Operands of one precedence, left to right, with an operator between each two."""

    operators: tuple[str, ...]


class Sum(Chain):
    """+ and -."""


class Product(Chain):
    """*, / and @."""


class Comparison(Chain):
    """=, !=, <, <=, > and >=."""


class List(Branch):
    """[a, b, ...]."""


@dataclass(frozen=True)
class Call(Branch):
    name: str
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def children(self) -> tuple[Node, ...]:
        return (*self.operands, *(value for _, value in self.keywords))


class Indexed(Branch):
    """v[k]."""


@dataclass(frozen=True)
class Pasted(Branch):
    """A call of one of the file's functions, with a copy of its formula in these variables."""

    name: str
    variables: tuple[str, ...]
    body: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (*self.operands, self.body)


# Their first argument is a function's name, or a formula in x.
TAKE_A_FUNCTION = ("prox", "moreau", "entrywise", "spectral")


class Token(NamedTuple):
    kind: str
    text: str
    place: Place


_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_SUPERSCRIPTS + "⁻⁺", "0123456789-+")
# One character for one, so that positions hold.
PASTED = str.maketrans(
    {
        **dict.fromkeys("−–‐‑﹣－", "-"),
        **dict.fromkeys("×·⋅∙∗", "*"),
        **dict.fromkeys("÷∕⁄", "/"),
        **dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff", " "),
    }
)
_SPELLINGS = {"^": "**", "==": "=", "≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "≠": "!=", "∞": "inf"}
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?(?:[jJ](?!\w))?)
    |(?P<superscript>[⁻⁺]?[{_SUPERSCRIPTS}]+)
    |(?P<name>∞|[^\W\d](?:[^\W{_SUPERSCRIPTS}]|[\u0300-\u036f])*)
    |(?P<latex>\$\$[^$]+\$\$|\$[^$]+\$)
    |(?P<operator>\*\*|[<>=!]=|\.T(?!\w)|[-+*/@^()\[\],<>=≤⩽≥⩾≠√])""",
    re.VERBOSE,
)
_ADVICE = {
    "|": "Write abs(x).",
    "{": "Group with round brackets.",
    "\\": "Write names without a backslash.",
    "'": "Write a derivative as diff(f, x).",
    "′": "Write a derivative as diff(f, x).",
    ".": "Write functions without a prefix, as in exp(x).",
    "$": "It has no closing $.",
}


def _tokens(text: str) -> Iterator[Token]:
    plain, offset = text.translate(PASTED), 0
    while offset < len(plain):
        place = Place(text, offset)
        match = _TOKEN.match(plain, offset)
        if match is None:
            raise place.error(f"unexpected {text[offset]!r}", _ADVICE.get(text[offset], ""))
        if match.lastgroup != "space":
            yield Token(str(match.lastgroup), _SPELLINGS.get(match[0], match[0]), place)
        offset = match.end()
    yield Token("end", "", Place(text, offset))


def _number(text: str, place: Place) -> Number:
    digits = text.lower().replace("_", "").removesuffix("j")
    mantissa, _, exponent = digits.partition("e")
    if sum(map(str.isdigit, mantissa)) > limits.LITERAL_DIGITS:
        raise place.error(f"a number of more than {limits.LITERAL_DIGITS:,} digits")
    if len(exponent) > 20 or abs(int(exponent or 0)) > limits.LITERAL_EXPONENT:
        raise place.error(f"a number with an exponent beyond ±{limits.LITERAL_EXPONENT:,}")
    return Number(place, Fraction(digits), imaginary=text[-1] in "jJ")


class _Parser:
    """Recursive descent with Python's precedence, except that ^ is a power."""

    def __init__(self, text: str, read_latex: Callable[[Token], Node] | None) -> None:
        self.tokens, self.read_latex = list(_tokens(text)), read_latex
        self.index = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    def take(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept(self, *operators: str) -> Token | None:
        return self.take() if self.next.text in operators else None

    def unexpected(self, wanted: str) -> InputError:
        token = self.next
        if token.text == "i" and self.tokens[self.index - 1].kind == "number":
            return token.place.error("unexpected 'i'", "Write an imaginary number as 2j, a product as 2*i.")
        if token.kind in ("name", "number", "latex") or token.text in ("(", "√"):
            return token.place.error("an operator is missing", "Write a product with *, as in 2*x.")
        if token.text == "[":
            return token.place.error("unexpected '['", "Functions take round brackets, as in E(f, z).")
        return token.place.error(f"expected {wanted}")

    def close(self, bracket: str) -> None:
        if not self.accept(bracket):
            raise self.unexpected(repr(bracket))

    def chain(self, kind: type[Chain], operators: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        operands, between = [operand()], []
        while token := self.accept(*operators):
            between.append(token.text)
            operands.append(operand())
        return kind(operands[0].place, tuple(operands), tuple(between)) if between else operands[0]

    def comparison(self) -> Node:
        return self.chain(Comparison, ("=", "!=", "<", "<=", ">", ">="), self.sum)

    def sum(self) -> Node:
        return self.chain(Sum, ("+", "-"), self.product)

    def product(self) -> Node:
        return self.chain(Product, ("*", "/", "@"), self.signed)

    def descend(self) -> None:
        if self.depth > limits.NESTING:
            raise self.next.place.error(f"more than {limits.NESTING} levels of nesting")
        self.depth += 1

    def signed(self) -> Node:
        outer = self.depth
        self.descend()
        if token := self.accept("+", "-", "√"):
            node = self.signed()
            if token.text != "+":
                node = Operation(token.place, (node,), "negate" if token.text == "-" else "root")
        else:
            node = self.power()
        self.depth = outer
        return node

    def power(self) -> Node:
        node = self.atom()
        while self.next.text == ".T" or self.next.kind == "superscript":
            self.descend()
            token = self.take()
            if token.text == ".T":
                node = Operation(token.place, (node,), "transpose")
            else:
                exponent = _number(token.text.translate(_LOWERED), token.place)
                node = Operation(token.place, (node, exponent), "power")
        if caret := self.accept("**"):
            return Operation(caret.place, (node, self.signed()), "power")
        return node

    def atom(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return _number(token.text, token.place)
        if token.kind == "latex" and self.read_latex:
            return self.read_latex(token)
        if token.kind == "name":
            if self.accept("("):
                return self.call(token)
            name = Name(token.place, canonical(token.text))
            if not (bracket := self.accept("[")):
                return name
            index = self.comparison()
            if not self.accept("]"):
                raise bracket.place.error("unexpected '['", "Functions take round brackets, as in E(f, z).")
            return Indexed(bracket.place, (name, index))
        if token.text == "[":
            return List(token.place, tuple(self.separated(self.comparison, "]")))
        if token.text == "(":
            node = self.comparison()
            self.close(")")
            return node
        raise token.place.error("expected a number, a name or '('")

    def separated(self, item: Callable[[], _T], bracket: str) -> list[_T]:
        items = []
        while not self.accept(bracket):
            items.append(item())
            if not self.accept(","):
                self.close(bracket)
                break
        return items

    def argument(self) -> tuple[str, Node]:
        if self.next.kind == "name" and self.tokens[self.index + 1].text == "=":
            keyword = self.take().text
            self.take()
            return keyword, self.sum()
        return "", self.comparison()

    def call(self, head: Token) -> Call:
        operands: list[Node] = []
        keywords: dict[str, Node] = {}
        for keyword, value in self.separated(self.argument, ")"):
            if keyword in keywords:
                raise value.place.error(f"{keyword}= is given twice")
            if keyword:
                keywords[keyword] = value
            elif keywords:
                raise value.place.error("a plain argument after a named one", "Put named arguments last.")
            else:
                operands.append(value)
        return Call(head.place, tuple(operands), canonical(head.text), tuple(keywords.items()))


def parse(text: str, read_latex: Callable[[Token], Node] | None = None) -> Node:
    """The tree of an expression, or of a chain of comparisons. Without `read_latex`, $...$ is refused."""
    if len(text) > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"the expression has more than {limits.EXPRESSION_LENGTH:,} characters. "
            "Name its parts in [definitions]."
        )
    parser = _Parser(text, read_latex)
    if parser.next.kind == "end":
        raise InputError("the expression is empty.")
    tree = parser.comparison()
    if parser.next.text in (")", "]"):
        raise parser.next.place.error(f"unmatched {parser.next.text!r}")
    if parser.next.text == ",":
        raise parser.next.place.error("unexpected ','", "Write decimals with a point, as in 0.5.")
    if parser.next.text:
        raise parser.unexpected("an operator")
    return tree


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start, in_latex = [], 0, 0, False
    for offset, character in enumerate(text):
        in_latex ^= character == "$" and text[offset - 1 : offset] != "$"
        depth += 0 if in_latex else (character in "([") - (character in ")]")
        if character == separator and depth == 0 and not in_latex:
            parts.append(text[start:offset])
            start = offset + 1
    return [*parts, text[start:]]


def bound_by(call: Call) -> tuple[frozenset[str], int]:
    """The variables that a call binds, and how many of its first arguments they reach."""
    if call.name in ("E", "sum", "integral") and len(call.operands) > 1:
        return frozenset(free_names(call.operands[1])), 2
    if call.name in TAKE_A_FUNCTION and len(call.operands) > 1:
        first = call.operands[0]
        return frozenset([first.name if isinstance(first, Name) else "x"]), 1
    return frozenset(), 0


def free_names(tree: Node, bound: frozenset[str] = frozenset()) -> Iterator[str]:
    """The names used as values, in order of appearance, without those that are bound."""
    if isinstance(tree, Name) and tree.name not in bound:
        yield tree.name
    variables, reach = bound_by(tree) if isinstance(tree, Call) else (frozenset(), 0)
    for k, child in enumerate(tree.children):
        is_body = isinstance(tree, Pasted) and child is tree.body
        inner = tree.variables if isinstance(tree, Pasted) and is_body else variables if k < reach else ()
        yield from free_names(child, bound.union(inner))


def walk(tree: Node) -> Iterator[Node]:
    yield tree
    for child in tree.children:
        yield from walk(child)


def is_infinity(tree: Node) -> bool:
    if isinstance(tree, Operation) and tree.kind == "negate":
        tree = tree.operands[0]
    return isinstance(tree, Name) and tree.name == "inf"


def called_names(tree: Node) -> Iterator[str]:
    return (node.name for node in walk(tree) if isinstance(node, Call))
