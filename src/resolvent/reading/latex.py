"""LaTeX to the ordinary syntax tree. The declared names decide between a product and a call."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction

from resolvent.derive.language.records import BY_LATEX, BY_NAME, FUNCTIONS
from resolvent.reading import syntax as s
from resolvent.reading.names import canonical

_DECLARED: ContextVar[tuple[frozenset[str], frozenset[str]]] = ContextVar("declared")
_LETTERS = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma"
_GREEK = dict(
    zip(f"{_LETTERS} tau upsilon phi chi psi omega".split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True)
)
_GREEK |= {name.title(): letter.upper() for name, letter in _GREEK.items()}
# A line break or a wide space is skipped only before an operator: otherwise a second formula may follow.
_SKIP = (
    r"\s|[~&]|\\[,;:! ]|\\(?:left|right|[bB]igg?[lr]?|displaystyle|nonumber)(?![a-zA-Z])"
    r"|\\(?:begin|end)\{(?:equation|aligned|align|split)\*?\}|\\(?:label|tag)\{[^{}]*\}"
    r"|\\(?:\\|q?quad)(?=(?:[\s&]|\\q?quad){0,40}(?:[-+=<>]|\\(?:[lgn]eq?|times|cdot)\b))"
)
_TOKEN = re.compile(
    rf"{_SKIP}|\\(?:mathrm|operatorname)\{{((?:\w|\\_)+)\}}|(\\[a-zA-Z]+|\\.|[0-9]*\.?[0-9]+|[<>!]=|.)",
    re.DOTALL,
)
_SAME = {r"\cdot": "*", r"\times": "*", r"\ln": r"\log", r"\dfrac": r"\frac", r"\tfrac": r"\frac"}
_SAME |= {r"\le": "<=", r"\leq": "<=", r"\ge": ">=", r"\geq": ">=", r"\ne": "!=", r"\neq": "!="}
_SAME |= {r"\dbinom": r"\binom", r"\tbinom": r"\binom"}
_SAME |= {"≤": "<=", "≥": ">=", "≠": "!=", r"\lvert": "|", r"\rvert": "|"}
_SAME |= {rf"\arc{name}": rf"\a{name}" for name in ("sin", "cos", "tan")}
_BRACKETS = {"(": ")", "[": "]", "{": "}", r"\{": r"\}"}
_RELATIONS = ("=", "!=", "<", "<=", ">", ">=")
_ENDS = {"", "+", "-", "*", "/", ",", *_RELATIONS, *_BRACKETS.values()}
_ACCENTS = (r"\hat", r"\bar", r"\tilde")
_OPERATORS = ("tr", "trace", "det", "logdet", "diag", "rank", "vec", "var", "cov")
_AS_MATRICES = "For matrices, declare them in [matrices] of a file and write plain text, such as tr(X.T @ X)."


@contextmanager
def declaring(names: Iterable[str], functions: Iterable[str]) -> Iterator[None]:
    """The names against which LaTeX is read within the block."""
    token = _DECLARED.set((frozenset(map(canonical, names)), frozenset(map(canonical, functions))))
    try:
        yield
    finally:
        _DECLARED.reset(token)


def _as_numbers(name: str) -> str:
    return f"For a number, declare it: give it a value, or add --assume {name}=real."


def _key(name: str) -> str:
    """What the spellings of one name share."""
    name = unicodedata.normalize("NFKC", name)
    for word, letter in _GREEK.items():
        name = name.replace(letter, word)
    return name.replace("_", "")


class _Latex(s._Parser):
    def __init__(self, whole: s.Token) -> None:
        text, start = whole.place
        if control := re.search(r"[\f\b\a\v]|[\t\r][a-z]|\n(?:u|eq?|abla)(?![a-z])", whole.text):
            raise s.Place(text, start + control.start()).error(
                "a backslash became a control character", "In TOML, put LaTeX in single quotes."
            )
        body = whole.text.rstrip("$").rstrip()
        body = re.sub(r"(?:\\?[,;]|\.|\s){1,9}$", "", body)
        self.tokens, self.index, self.depth, self.bars = [], 0, 0, 0
        for match in _TOKEN.finditer(body, len(body) - len(body.lstrip("$"))):
            if word := "\\" + match[1].replace("\\", "") if match[1] else match[2]:
                place = s.Place(text, start + match.start())
                self.tokens.append(s.Token("word" if match[1] else "", _SAME.get(word, word), place))
        self.tokens += [s.Token("end", "", s.Place(text, start + len(body)))] * 2
        self.names, self.functions = _DECLARED.get((frozenset(), frozenset()))

    def close(self, bracket: str) -> None:
        if not self.accept(bracket):
            raise self.next.place.error(f"expected '{bracket}'")

    def goes_on(self) -> bool:
        return self.next.text not in _ENDS and not (self.bars and self.next.text == "|")

    def product(self) -> s.Node:
        factors, between = [self.signed()], list[str]()
        while (token := self.accept("*", "/")) or self.goes_on():
            if not token and between[-1:] == ["/"]:
                raise self.next.place.error("a/bc is ambiguous", r"Use \frac or brackets.")
            if not token and self.next.text[-1].isdigit():
                raise self.next.place.error("a number follows a factor", r"Use braces or \cdot.")
            if not token and self.next.text == r"\frac" and self.mixed_number(factors[-1]):
                raise self.next.place.error("a mixed number is ambiguous", r"Use + or \cdot.")
            between.append(token.text if token else "*")
            factors.append(self.signed())
        self.refuse_matrices([f for f, op in zip(factors, ["*", *between], strict=True) if op == "*"])
        return s.Product(factors[0].place, tuple(factors), tuple(between)) if between else factors[0]

    def undeclared(self, node: s.Node) -> set[str]:
        return set(s.free_names(node)) - self.names

    def refuse_matrices(self, factors: list[s.Node]) -> None:
        """Capitals that nothing declares need not commute."""
        if len(factors) < 2:
            return
        capitals = [{name for name in self.undeclared(factor) if name[0].isupper()} for factor in factors]
        names = sorted(set().union(*capitals))
        if len(names) > 1 and sum(map(bool, capitals)) > 1:
            raise factors[0].place.error(
                f"{' and '.join(names)} are ambiguous: they may be numbers, or matrices that do not commute,",
                f"{_as_numbers(names[0])} {_AS_MATRICES}",
            )

    def mixed_number(self, before: s.Node) -> bool:
        ahead = "".join(token.text for token in self.tokens[self.index + 1 :][:6])
        return isinstance(before, s.Number) and bool(re.match(r"\d|\{\d+\}\{\d+\}", ahead))

    def group(self, split: bool = False) -> s.Node:
        """The argument of a command or of ^: braces, or one character."""
        token = self.next
        if token.text[:1] in set(".0123456789") and len(token.text) > 1:
            if not split or not token.text.isdigit():
                raise token.place.error("several digits without braces are ambiguous", "Write x^{23}.")
            self.tokens[self.index] = token._replace(text=token.text[1:])
            return s._number(token.text[0], token.place)
        if token.text in ("(", "["):
            raise token.place.error("expected braces")
        self.descend()
        node = self.atom(bare=True)
        self.depth -= 1
        return node

    def power(self) -> s.Node:
        node = self.atom()
        if self.next.text == "!=" and not self.next.place.text[self.next.place.offset - 1].isspace():
            raise self.next.place.error(
                "!= is ambiguous: it may end a factorial or be one sign,", r"Write n! = m, or n \ne m."
            )
        if self.next.text == "!" and "!" in BY_LATEX:
            node = s.Call(self.take().place, (node,), BY_LATEX["!"])
            if self.next.text == "!":
                raise self.next.place.error("!! is ambiguous", "For a factorial of a factorial write (n!)!.")
        if caret := self.accept("^"):
            exponent = self.group()
            for mark in self.undeclared(exponent) & {"T", "H"}:
                if isinstance(exponent, s.Name | s.Operation):
                    raise caret.place.error(
                        f"^{mark} is ambiguous: it may be a power or a transpose,",
                        f"{_as_numbers(mark)} {_AS_MATRICES}",
                    )
            return s.Operation(caret.place, (node, exponent), "power")
        return node

    @contextmanager
    def binding(self, variable: s.Node) -> Iterator[None]:
        """The variable of a mean, a limit or a derivative is a number."""
        outer, self.names = self.names, self.names | set(s.free_names(variable))
        yield
        self.names = outer

    def enclosed(self, closing: str) -> list[s.Node]:
        outer, self.bars = self.bars, int(closing == "|")
        items = [self.sum()]
        while self.accept(","):
            items.append(self.sum())
        self.close(closing)
        self.bars = outer
        return items

    def one(self, closing: str) -> s.Node:
        first, *others = self.enclosed(closing)
        if others:
            raise others[0].place.error("expected one expression, but found another")
        return first

    def operand(self, operator: str) -> s.Node:
        node = self.signed()
        if self.goes_on() or self.next.text in ("*", "/"):
            raise self.next.place.error(f"the reach of {operator} is ambiguous", "Use brackets.")
        return node

    def label(self) -> str:
        """A subscript, or what stands under an accent."""
        tokens = [self.take()]
        if tokens[0].text == "{":
            tokens = []
            while self.next.text and self.next.text != "}":
                tokens.append(self.take())
            self.close("}")
        elif tokens[0].text[1:].isdigit():
            raise tokens[0].place.error("several digits without braces are ambiguous", "Write x_{12}.")
        label = "".join(token.text.lstrip("\\") for token in tokens)
        if not label.isalnum():
            raise self.tokens[self.index - 1].place.error("expected letters or digits as part of a name")
        return label

    def ahead(self) -> str:
        """The tokens to come, each followed by a space."""
        return "".join(f"{token.text} " for token in self.tokens[self.index :][:200])

    def side(self, place: s.Place) -> tuple[tuple[str, s.Node], ...]:
        """Take the sign of 0^+ or 0^{-} out of the point that follows."""
        if not (found := re.match(r"([^{}^]+)\^ (?:([-+]) |\{ ([-+]) \} )\}", self.ahead())):
            return ()
        start = self.index + found[1].count(" ")
        del self.tokens[start : start + (2 if found[2] else 4)]
        return (("side", s.Number(place, Fraction(f"{found[2] or found[3]}1"))),)

    def leibniz(self, place: s.Place) -> s.Node | None:
        """∂f/∂x or ∂/∂x (f), to any order. A plain d marks a derivative only if no name d is declared."""
        mark = r"(\\partial|\\d" + "|d" * ("d" not in self.names) + ")"
        if not (found := re.match(rf"\{{ {mark} .*?\}} \{{ \1 ", self.ahead())):
            return None
        if found[1] == "d":
            raise place.error("d may be a name or a derivative", r"Write \partial, \mathrm{d} or d\cdot.")
        self.index += 2
        order = self.group() if self.accept("^") else s.Number(place, Fraction(1))
        body = None if self.accept("}") else self.one("}")
        self.close("{")
        variables: list[s.Node] = []
        while self.accept(found[1]):
            variable = self.atom()
            count = self.group() if self.accept("^") else s.Number(place, Fraction(1))
            if not isinstance(count, s.Number) or count.value not in range(1, 20):
                raise place.error("the order of a derivative must be a small whole number")
            variables += [variable] * int(count.value)
        self.close("}")
        if not isinstance(order, s.Number) or order.value != len(variables):
            raise place.error("the orders above and below the line differ")
        return s.Call(place, (body or self.operand("the derivative"), *variables), "diff")

    def atom(self, bare: bool = False) -> s.Node:
        token = self.take()
        text, place, word = token.text, token.place, token.text.removeprefix("\\")
        first = self.next.text
        if re.fullmatch(r"[0-9]*\.?[0-9]+", text):
            return s._number(text, place)
        if text == "{" and not bare and [t.text for t in self.tokens[self.index + 1 :][:2]] == ["}", "_"]:
            del self.tokens[self.index + 1]
            return self.atom()
        if text in _BRACKETS:
            opened = self.index - 1
            node = self.one(_BRACKETS[text])
            rounded = self.tokens[self.index - 2].text == ")" and first == "("
            rounded |= self.tokens[opened - 1].text == "|" == self.next.text
            if text == "{" and not bare and isinstance(node, s.Sum) and not rounded:
                raise place.error("braces around a sum do not show in print", "Use round brackets.")
            return node
        if text == r"\partial" and self.accept("_"):
            variable = self.group()
            with self.binding(variable):
                return s.Call(place, (self.operand(text), variable), "diff")
        if text == r"\lim":
            self.close("_")
            self.close("{")
            variable = self.atom()
            if not self.accept(r"\rightarrow"):
                self.close(r"\to")
            side = self.side(place)
            point = self.one("}")
            with self.binding(variable):
                body = self.product()
            if self.next.text in ("+", "-"):
                raise self.next.place.error("the reach of the limit is ambiguous", "Use brackets.")
            return s.Call(place, (body, variable, point), "limit", side)
        calligraphic = text == r"\mathcal" and self.label() == "O"
        if (calligraphic or (text == "O" and "O" not in self.names)) and self.accept("("):
            return s.Call(place, tuple(self.enclosed(")")), "O")
        if text == "|":
            return s.Call(place, (self.one("|"),), "abs")
        if text == r"\frac" and (derivative := self.leibniz(place)):
            return derivative
        if text == r"\frac":
            return s.Product(place, (self.group(split=True), self.group()), ("/",))
        if text == r"\sqrt":
            if not self.accept("["):
                return s.Operation(place, (self.group(),), "root")
            exponent = s.Product(place, (s.Number(place, Fraction(1)), self.one("]")), ("/",))
            return s.Operation(place, (self.group(), exponent), "power")
        if text == r"\infty":
            return s.Name(place, "inf")
        if text == r"\mathbb" and self.label() == "E":
            self.close("_")
            over = self.group()
            if self.next.text not in ("[", "("):
                raise self.next.place.error("an expectation needs brackets", r"Write \mathbb{E}_z[...].")
            is_round = self.next.text == "("
            with self.binding(over):
                mean = s.Call(place, (self.atom(), over), "E")
            if is_round and self.next.text in ("^", "("):
                raise self.next.place.error(
                    "the reach of the mean is ambiguous: what follows its brackets may be inside it or not,",
                    r"Write \mathbb{E}_z[(...)^2] or (\mathbb{E}_z[...])^2.",
                )
            return mean
        if text in _ACCENTS:
            return self.named(f"{self.label()}_{word}", place, bare)
        if text != word and text in BY_LATEX:
            groups = (self.group(split=True) for _ in range(BY_NAME[BY_LATEX[text]].arity[0]))
            return s.Call(place, tuple(groups), BY_LATEX[text])
        is_name = token.kind == "word" and word in self.names
        if text != word and word in FUNCTIONS and word not in _GREEK and not is_name:
            return self.applied(word, place)
        if token.kind == "word" or word.removeprefix("var") in _GREEK or (len(text) == 1 and text.isalpha()):
            is_operator = place.text.startswith(r"\operatorname", place.offset) or word.lower() in _OPERATORS
            if is_operator and word not in self.names and first != "_":
                raise place.error(
                    f"{word} is ambiguous: it may be a number or an operator,",
                    f"{_as_numbers(word)} {_AS_MATRICES}",
                )
            return self.named(word, place, bare)
        raise place.error(f"cannot read '{text}' in LaTeX" if text else "the formula stops short")

    def named(self, name: str, place: s.Place, bare: bool) -> s.Node:
        if not bare and (raised := re.match(r"\^ (?:[^{ ]+|\{ [^{}]*\}) _ ", self.ahead())):
            # In σ^2_x the subscript is part of the name, so it moves in front of the power.
            start, count = self.index, raised[0].count(" ") - 1
            power, self.tokens[start : start + count] = self.tokens[start : start + count], []
            self.take()
            name += "_" + self.label()
            self.tokens[self.index : self.index] = power
        elif not bare and self.accept("_"):
            name += "_" + self.label()
        known = self.names | self.functions
        found = [canonical(name)] if canonical(name) in known else []
        found = found or sorted(other for other in known if _key(other) == _key(name))
        if len(found) > 1:
            raise place.error(f"{name} could be {' or '.join(found)}", "Rename one of them.")
        if not found and name.startswith("var") and canonical(name[3:]) in known:
            raise place.error(f"{name} is not declared, but {name[3:]} is", "Use one spelling.")
        name = found[0] if found else canonical(name)
        if name in BY_LATEX and not found:
            if self.next.text == "(" or (name, self.next.text) == ("Phi", "^"):
                return self.applied(BY_LATEX[name], place)
            if re.match(r"\^ (\S+ |\{ [^{}]*\} )\( ", self.ahead()):
                raise place.error(
                    f"{name}^k(...) is ambiguous: it may be a product or a power of a call,",
                    rf"{_as_numbers(name)} For a call, write \{name}(...)^k.",
                )
        if name in self.functions:
            return self.applied(name, place)
        if name == "e" and not found:
            if not bare and self.accept("^"):
                return s.Call(place, (self.group(),), "exp")
            return s.Call(place, (s.Number(place, Fraction(1)),), "exp")
        if not found and not bare and self.next.text in ("(", "[", r"\{") and name != "pi":
            raise place.error(
                f"{name}(...) is ambiguous: it may be a product or a call,",
                rf"{_as_numbers(name)} Or write \cdot. For a call, add --assume {name}=function.",
            )
        return s.Name(place, name)

    def applied(self, name: str, place: s.Place) -> s.Node:
        primes = 0
        while self.accept("'"):
            primes += 1
        exponent = self.group() if self.accept("^") else None
        if exponent and not isinstance(exponent, s.Number):
            raise place.error("this power of a function is ambiguous", r"Write \arcsin x or (\sin x)^{-1}.")
        if self.next.text in _BRACKETS:
            operands = self.enclosed(_BRACKETS[self.take().text])
            if self.next.text == "!" and len(operands) == 1:
                raise self.next.place.error(
                    f"{name}(...)! has two readings: the factorial may be of the argument or of the value,",
                    r"Bracket the one that you mean, as in \ln((2n)!) or (\ln(2n))!.",
                )
        else:
            operands = [self.signed()]
            if self.next.text == "/" or (
                self.goes_on() and self.next.text[1:] not in set(FUNCTIONS) - set(_GREEK)
            ):
                raise self.next.place.error(f"the argument of {name} is ambiguous", "Put it in brackets.")
        call = s.Call(place, tuple(operands), name)
        if primes:
            if len(operands) != 1 or not isinstance(operands[0], s.Name):
                raise place.error("a prime needs one variable as its argument", "Use diff in plain text.")
            call = s.Call(place, (call, *operands * primes), "diff")
        return s.Operation(place, (call, exponent), "power") if exponent else call


def read_latex(token: s.Token) -> s.Node:
    """The tree of a `$...$` token."""
    parser = _Latex(token)
    tree = parser.comparison()
    if parser.next.text:
        raise parser.next.place.error(f"unexpected '{parser.next.text}' in LaTeX")
    return tree
