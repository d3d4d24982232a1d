"""A syntax tree that has just been read, to the statement as written: names resolved, nothing evaluated."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import KINDS
from resolvent.derive.language.records import BY_NAME
from resolvent.derive.language.written import BINDERS, Tree, tree_of_formula
from resolvent.reading import matrices, syntax
from resolvent.reading.scope import Scope

# The names of the bound variables, under their symbols. A function's argument is under its own name.
Bound = Mapping[sp.Basic | str, str]


class Resolver:
    """`formulas` are the definitions, by name. Each node's meaning is the one that `scope` last gave it."""

    def __init__(self, scope: Scope, formulas: Mapping[str, syntax.Node]) -> None:
        self.scope, self.formulas = scope, formulas
        self._defined: dict[str, Tree] = {}

    def definition(self, name: str) -> Tree:
        if name not in self._defined:
            meaning, node = self.scope.values[name], self.formulas[name]
            declares = isinstance(node, syntax.Call) and node.name in KINDS
            self._defined[name] = self._from_meaning(meaning, node, {}) if declares else self(node)
        return self._defined[name]

    def __call__(self, node: syntax.Node, bound: Bound | None = None) -> Tree:
        tree = self._tree(node, self._meaning(node), bound or {})
        is_entry = isinstance(tree.meaning, m.Matrix) and tree.meaning.shape == (1, 1)
        return Tree("tr", None, (tree,), m.Trace(tree.meaning)) if is_entry else tree

    def _meaning(self, node: syntax.Node) -> Any:
        return self.scope.meanings.get(id(node))

    def _from_meaning(self, meaning: sp.Basic, node: syntax.Node, bound: Bound) -> Tree:
        """The tree of a call whose arguments have defaults and lists. Written ones keep their trees."""

        def written(part: syntax.Node) -> list[Tree]:
            if self._meaning(part) is not None:
                return [self(part, bound)]
            return [tree for child in part.children for tree in written(child)]

        trees = [tree for child in node.children for tree in written(child)]
        return tree_of_formula(meaning, bound, {t.meaning: t for t in trees if t.head != "number"})

    def _tree(self, node: syntax.Node, meaning: Any, bound: Bound) -> Tree:
        def built(head: str, data: Any = None) -> Tree:
            return Tree(head, data, tuple(self(child, bound) for child in node.children), meaning)

        match node:
            case syntax.Name() if node.name in bound:
                return Tree("name", node.name, (), meaning)
            case syntax.Pasted():
                body = self(node.body, {**bound, **{name: name for name in node.variables}})
                arguments = (self(part, bound) for part in node.operands)
                return Tree("macro", (node.name, node.variables), (body, *arguments), meaning)
            case syntax.Indexed():
                return Tree("entry", meaning.vector.name, (self(node.operands[1], bound),), meaning)
            case syntax.Name() if meaning not in bound and node.name in self.formulas:
                return Tree("defined", node.name, (self.definition(node.name),), meaning)
            case syntax.Name() if isinstance(meaning, m.Identity):
                return Tree("number", Fraction(1), (), meaning)
            case syntax.Sum():
                return built("sum", ("+", *node.operators))
            case syntax.Product():
                return built("product", ("*", *node.operators))
            case syntax.Operation(kind="root"):
                return built("call", "sqrt")
            case syntax.Operation():
                return built(node.kind)
            case syntax.Call() if node.name in self.scope.functions and len(node.operands) == 1:
                return built("apply", node.name)
            case syntax.Call() if node.name in BY_NAME:
                return built("call", BY_NAME[node.name].names[0])
            case syntax.Call() if node.name in ("inv", "pinv", "norm", "vec", "diag", *matrices.FUNCTIONALS):
                return built(node.name.replace("trace", "tr"))
            case syntax.Call():
                return self._operation(node, meaning, bound)
        return tree_of_formula(meaning, bound)

    def _operation(self, node: syntax.Call, meaning: Any, bound: Bound) -> Tree:
        variables, parts = self.scope.binders.get(id(node), ((), ()))
        names = {x: f"{x.name}#{len(bound) + k}" for k, x in enumerate(variables)}
        match node.name:
            case "diff" | "E" if id(node) not in self.scope.binders:
                pass
            case "sum" if isinstance(meaning, m.Matrix):
                body, ends = self(parts[0], {**bound, **names}), (self(part, bound) for part in parts[1:])
                return Tree("terms", names[variables[0]], (body, *ends), meaning)
            case "diff":
                tree = self(node.operands[0], bound)
                written = {self._meaning(x): x.name for x in node.operands[1:] if isinstance(x, syntax.Name)}
                for x in variables:
                    tree = Tree("diff", bound.get(written[x], bound.get(x, x.name)), (tree,), meaning)
                return tree
            case "sum" | "integral" | "prox" | "moreau":
                body, given = self(parts[0], {**bound, **names}), (self(part, bound) for part in parts[1:])
                return Tree(BINDERS[type(meaning)], names[variables[0]], (body, *given), meaning)
            case "subs":
                return Tree(
                    "subs", meaning.args[1].name, tuple(self(x, bound) for x in node.operands[::2]), meaning
                )
            case "limit" | "O":
                whole = tree_of_formula(meaning, bound)
                return replace(whole, parts=(self(node.operands[0], bound), whole.parts[1]))
            case "E":
                keywords = syntax.List(node.place, tuple(value for _, value in node.keywords))
                law = self._from_meaning(meaning.law, keywords, bound)
                return Tree("mean", tuple(names.values()), (self(parts[0], {**bound, **names}), law), meaning)
            case "entrywise" | "spectral":
                body, matrix = self(parts[0], {**bound, **names}), self(parts[1], bound)
                return Tree(node.name, names[variables[0]], (body, matrix), meaning)
        return self._from_meaning(meaning, node, bound)
