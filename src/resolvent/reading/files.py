"""A derivation file, or the same structure from Python, to a Model."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrices import ANY, Functional, Identity, Matrix, Size, described, dimension
from resolvent.derive.language.model import Equation, Iteration, Model, Parameter, Unknown
from resolvent.derive.language.operators import Binder, Substitution, Total
from resolvent.derive.language.shared import Shared
from resolvent.derive.language.traces import covariances
from resolvent.derive.language.vectors import Vector
from resolvent.derive.language.written import Tree
from resolvent.reading import chains, matrices, syntax
from resolvent.reading.ambiguities import refuse_finite_size, refuse_idle_derivative
from resolvent.reading.claims import read_claim
from resolvent.reading.declarations import Declarations, Formula, Variable, declarations
from resolvent.reading.domains import assumed_domain, contains, holds
from resolvent.reading.expressions import (
    CONSTANTS,
    conditions,
    equation,
    matrix_reader,
    read_function,
    scalar,
    substituted,
)
from resolvent.reading.latex import declaring
from resolvent.reading.matrix_operators import declares_random, needed_names
from resolvent.reading.names import canonical, in_dependency_order, located, shown, suggestion
from resolvent.reading.objects import tree_of
from resolvent.reading.recursion import read_recursion, with_signs
from resolvent.reading.resolving import Resolver
from resolvent.reading.scope import Scope
from resolvent.reading.sections import read_formula, read_laws, read_macros, read_optimised
from resolvent.reading.toml_text import read_document
from resolvent.reading.usage import count_sizes, vector_names, with_counts


def read_model(path: Path) -> Model:
    with located(shown(path.name)):
        document = read_document(path)
    return replace(build_model(document, module_name(path.stem), shown(path.name)), path=path.absolute())


def module_name(stem: str) -> str:
    """A name that can be imported, as close to `stem` as may be."""
    letters = unicodedata.normalize("NFKC", stem)
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
    name = re.sub("^_+", "", name) or "model"
    if keyword.iskeyword(name):
        return f"{name}_"
    return name if name.isidentifier() else f"model_{name}"


def build_model(document: Mapping[str, Any], name: str, origin: str = "") -> Model:
    """`document` has the structure of a file. Any expression in it may be a SymPy object."""
    with located(origin, ", "):
        return replace(_Reader(declarations(document)).model(name), origin=origin)


def one_liner(source: str | sp.Expr, assume: Mapping[str, str], valued: Collection[str] = ()) -> Model:
    """The model whose output `value` is one expression, or that has one claim.

    Its free names are real unless assumed otherwise. Those in `valued` have been given values.
    """
    with declaring([*assume, *valued], [name for name, text in assume.items() if text == "function"]):
        tree = tree_of(source)
    domains: dict[str, Domain | str] = {}
    if isinstance(source, sp.Basic):
        for symbol in sorted(source.free_symbols, key=sp.default_sort_key):
            domain = assumed_domain(symbol)
            if domains.setdefault(canonical(symbol.name), domain) != domain:
                raise InputError(f"two symbols named {symbol.name} have different assumptions. Use one.")
        domains |= dict.fromkeys(sorted(call.name for call in source.atoms(AppliedUndef)), "function")
    assumed = {canonical(name): domain for name, domain in assume.items()}
    constants = {*CONSTANTS, "inf"} - set(assumed) - set(domains)
    used = dict.fromkeys([*(n for n in syntax.free_names(tree) if n not in constants), *domains])
    for name, words in assumed.items():
        names = (x.name for x in syntax.walk(tree) if isinstance(x, syntax.Call | syntax.Name))
        if name not in used and not (words == "function" and name in names):
            advice = suggestion(name, used, f"Its names are: {', '.join(used) or 'none'}.")
            raise InputError(f"{shown(name)} has an assumption, but is not in the expression. {advice}")
    parameters = dict.fromkeys(used, "real") | domains | dict.fromkeys(vector_names(tree), "vector") | assumed
    is_claim = isinstance(tree, syntax.Comparison)
    if "value" in parameters and not is_claim:
        raise InputError("'value' is the name of the result. Give the parameter another name.")
    body = {"claims": {"claim": source}} if is_claim else {"outputs": {"value": source}}
    return _Reader(declarations({"parameters": parameters, **body}, is_file=False)).model("expression")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class _Reader:
    def __init__(self, found: Declarations) -> None:
        self.found = found
        self.in_shapes = [name for f in found.definitions.values() for name in matrices.size_names(f.tree)]
        self.variables = with_counts(found) | found.unknowns | found.states
        self.sizes: dict[str, sp.Symbol] = {}
        self.proportions: dict[sp.Symbol, sp.Expr] = {}
        for name in (*found.sizes, *self.in_shapes):
            if name not in self.variables and name not in found.definitions:
                self.sizes[name] = Size(name)
        self.declared = frozenset({*self.variables, *found.vectors, *found.definitions, *self.sizes})
        # The formulas that a name can stand for. An output that repeats a name adds none.
        self.formulas = dict(found.definitions)
        if found.potential and "potential" not in self.declared | set(found.functions):
            self.formulas["potential"] = found.potential
        for name, formula in found.outputs.items():
            if name not in self.declared and name not in found.functions:
                self.formulas.setdefault(name, formula)
        self.random = frozenset(name for name, f in found.definitions.items() if declares_random(f.tree))
        self.needs = {name: needed_names(f.tree, self.random) for name, f in self.formulas.items()}
        places = {name: formula.place for name, formula in self.formulas.items()}
        self.order = in_dependency_order(self.needs, places, "definition")
        self.uses, self.matrices = self.all_uses(), self.matrix_names()
        self.domains, self.symbols = self.settle_domains()
        self.settle_sizes()
        self.symbols = with_signs(found, self.symbols, self.pasted) if found.states else self.symbols
        self.scope = self.whole_scope()

    def all_uses(self) -> dict[str, list[str]]:
        """What each formula uses, what each default does, and for an unknown, what the system does."""
        found = self.found
        system = [*found.equations, *filter(None, [found.potential])]
        in_system = [name for formula in system for name in syntax.free_names(formula.tree)]
        in_recursion = [n for pair in found.moves.values() for f in pair for n in syntax.free_names(f.tree)]
        uses = dict.fromkeys(found.unknowns, in_system) | dict.fromkeys(found.states, in_recursion)
        defaults = {name: p.value for name, p in found.parameters.items() if p.value is not None}
        return self.needs | uses | {name: list(syntax.free_names(tree)) for name, tree in defaults.items()}

    def matrix_names(self) -> frozenset[str]:
        """Told from the text, since a mean may be read before the matrix whose name its variable has."""
        kinds: dict[str, sp.Expr] = {}
        outputs = frozenset(self.formulas) - self.declared
        scope = Scope(kinds, frozenset(self.found.functions), self.declared, outputs, random=self.random)
        for name in self.order:
            if matrices.is_matrix(self.formulas[name].tree, scope):
                kinds[name] = Identity(ANY)
        return frozenset(kinds)

    def settle_sizes(self) -> None:
        """Sizes of equal proportion become one size, so that a matrix between them is square."""
        formulas = self.found.sizes
        needs = {name: list(syntax.free_names(formula.tree)) for name, formula in formulas.items()}
        scope = self.scope_of(self.symbols, {name for names in needs.values() for name in names})
        for name in in_dependency_order(needs, {name: f.place for name, f in formulas.items()}, "size"):
            with located(formulas[name].place):
                written = scalar(formulas[name].tree, scope)
                refuse_finite_size(written)
                proportion = written.xreplace(self.proportions)
                if proportion.is_positive is False or proportion.has(Size, Functional, Total, Expectation):
                    raise InputError("a size is a positive proportion, such as 1 or 1/phi.")
                self.check_in_parameters(proportion, "a size")
            same = [size for size, other in self.proportions.items() if other == proportion]
            if same or (written.has(Size) and dimension(written) and written.is_Add):
                self.sizes[name] = same[0] if same else written
            else:
                self.proportions[self.sizes[name]] = proportion
            scope = replace(scope, values={**scope.values, name: self.sizes[name]})

    def scope_of(
        self,
        symbols: Mapping[str, sp.Symbol],
        wanted: Collection[str],
        shared: Collection[str] = (),
        long: set[str] | None = None,
    ) -> Scope:
        """A scope with the symbols, the wanted formulas, and the formulas that those need.

        If `long` is given, a formula that pasting makes long joins it unread, as do those that use it.
        """
        needed = chains.upstream(wanted, self.needs)
        values = {**symbols, **self.sizes}
        outputs = frozenset(self.formulas) - self.declared
        functions, proportional = frozenset(self.found.functions), frozenset(self.proportions)
        scope = Scope(values, functions, self.declared, outputs, self.uses, self.matrices, self.random)
        parameters = frozenset(symbols[name] for name in self.found.parameters)
        scope = replace(scope, proportional=proportional, vectors=self.found.vectors, parameters=parameters)
        for name in self.order:
            if long and not long.isdisjoint(self.needs[name]):
                long.add(name)
            elif name in needed:
                with located(self.formulas[name].place):
                    value = matrix_reader(scope).declared(name, self.formulas[name].tree)
                    values[name] = chains.shared(name, value) if name in shared else value
                    if any(other in self.formulas for other in self.needs[name]):
                        if long is not None and chains.is_long(value):
                            long.add(name)
                        else:
                            chains.require_short(values[name])
        return scope

    def whole_scope(self) -> Scope:
        """Every formula, with long chains shared.

        The calculus of matrices can take a link for a real coefficient. It cannot follow one in a derivative,
        off the real axis or in an exact claim, so there the chains beside matrices are pasted.
        """
        long: set[str] = set()
        scope = self.scope_of(self.symbols, self.formulas, long=long)
        if not long:
            return scope
        found = self.found
        trees = [formula.tree for formula in (*self.formulas.values(), *found.equations)]
        claims = [(claim.tree, *claim.given) for claim in found.claims.values()]
        matrix_like = chains.downstream({*self.sizes, *self.matrices}, self.needs, self.order)
        chained = (
            chains.upstream(long, self.needs) - matrix_like - ({"potential"} if found.potential else set())
        )

        def sharing(groups: Sequence[Sequence[syntax.Node]]) -> Scope:
            uses = ({name for tree in group for name in needed_names(tree, self.random)} for group in groups)
            beside = (name for names in uses if names & matrix_like for name in names)
            return self.scope_of(self.symbols, self.formulas, chained - chains.upstream(beside, self.needs))

        scope = sharing(claims)
        links = (value for value in scope.values.values() if isinstance(value, Shared))
        if matrix_like and (
            any("diff" in syntax.called_names(tree) for group in (trees, *claims) for tree in group)
            or not all(x.is_real for x in (*links, *self.symbols.values()))
        ):
            return sharing([*zip(trees), *claims])
        return scope

    def pasted_scope(self, tree: syntax.Node) -> Scope:
        """The scope for what is settled before any stage has run, and so cannot refer to one."""
        return self.scope_of(self.symbols, needed_names(tree, self.random))

    def pasted(self, formula: Formula, symbols: Mapping[str, sp.Symbol]) -> sp.Expr:
        return read_formula(formula, self.scope_of(symbols, needed_names(formula.tree, self.random)))

    def settle_domains(self) -> tuple[dict[str, Domain], dict[str, sp.Symbol]]:
        """A symbol knows its sign from its domain, whose ends hold symbols: repeat until settled."""
        ends = [end for variable in self.variables.values() for end in variable.domain.ends]
        wanted = {name for end in ends for name in syntax.free_names(end)}
        symbols = {name: variable.domain.shape.symbol(name) for name, variable in self.variables.items()}
        symbols |= (counts := count_sizes(self.found, self.in_shapes))
        while True:
            scope, domains = self.scope_of(symbols, wanted), {}
            for name, variable in self.variables.items():
                with located(variable.place):
                    domains[name] = variable.domain.read(scope)
            learnt = {
                name: symbol
                for name, domain in domains.items()
                if name not in counts
                and len((symbol := domain.symbol(name)).assumptions0) > len(symbols[name].assumptions0)
            }
            if not learnt:
                break
            symbols |= learnt
        for name in counts:
            if not domains[name].symbol(name).is_positive:
                place = self.variables[name].place
                raise InputError(f'{place}: it is the size of a matrix. Declare it as "positive integer".')
        return domains, symbols

    def check_in_parameters(self, expression: sp.Basic, what: str, but: str = "", own: str = "") -> None:
        if expression.has(Total, Expectation) and not isinstance(expression, sp.Lambda):
            raise InputError(f"{what} cannot use E or diff. Write it in closed form.")
        if expression.has(Binder, Substitution, Vector) and not isinstance(expression, sp.Lambda):
            raise InputError(
                f"{what} cannot use a sum, an integral, prox, subs or a vector. Write it in closed form."
            )
        if optimised := sorted({x.name for x in expression.free_symbols} & set(self.found.goals) - {own}):
            raise InputError(f"{what} cannot use {optimised[0]}, which is optimised.")
        names = {symbol.name for symbol in expression.free_symbols}
        others = sorted(names - set(self.found.parameters) | names & {but})
        others += sorted(call.name for call in expression.atoms(AppliedUndef))
        if others:
            raise InputError(
                f"{what} can use only {'other ' * bool(but)}numeric parameters, not {others[0]}."
            )

    def value_of(self, name: str, variable: Variable, what: str) -> sp.Expr | None:
        """The default or the start, checked against the domain."""
        domain = self.domains[name]
        self.check_in_parameters(sp.Tuple(domain.low, domain.high), "the ends of an interval", but=name)
        if variable.value is None:
            return None
        with located(what):
            value = scalar(variable.value, replace(self.pasted_scope(variable.value), admits_infinity=True))
        self.check_in_parameters(value, f"a {what}")
        if contains(domain, value) is False:
            raise InputError(f"the {what} {value} is outside the domain, {domain}.")
        return value

    def parameters(self) -> tuple[Parameter, ...]:
        parameters = []
        for name, variable in self.found.parameters.items():
            with located(variable.place):
                default = self.value_of(name, variable, "default")
                with located("given"):
                    given = tuple(
                        x for tree in variable.given for x in conditions(tree, self.pasted_scope(tree))
                    )
                at_default = {} if default is None else {name: default}
                for link in given:
                    self.check_in_parameters(link, "a given", own=name)
                    if holds(link.lhs, link.rel_op, link.rhs) is False:
                        raise InputError(f"the given {link} never holds.")
                    left, right = (substituted(side, at_default) for side in link.args)
                    if holds(left, link.rel_op, right) is False:
                        raise InputError(f"the default {default} is against the given {link}.")
            parameters.append(Parameter(self.symbols[name], self.domains[name], default, given))
        needs = {
            p.name: sorted(map(str, p.default.free_symbols)) for p in parameters if p.default is not None
        }
        in_dependency_order(needs, {name: v.place for name, v in self.found.parameters.items()}, "default")
        return tuple(parameters)

    def functions(self) -> dict[str, sp.Lambda | None]:
        functions: dict[str, sp.Lambda | None] = dict.fromkeys(self.found.functions)
        for name, function in self.found.functions.items():
            if function.default is not None:
                with located(f"{function.place}: default"):
                    default = functions[name] = read_function(function.default, self.scope)
                    self.check_in_parameters(default, "a function")
        return functions

    def unknowns(self) -> tuple[Unknown, ...]:
        unknowns = []
        for name, variable in self.found.unknowns.items():
            with located(variable.place):
                start = self.value_of(name, variable, "start")
            unknowns.append(Unknown(self.symbols[name], self.domains[name], start))
        return tuple(unknowns)

    def system(self, recursion: Iteration | None) -> tuple[sp.Expr | None, tuple[Equation, ...]]:
        def reached(formula: sp.Basic) -> set[sp.Symbol]:
            through = recursion.formulas if recursion and formula.has(*recursion.symbols) else formula
            return set(formula.free_symbols | through.free_symbols)

        found = self.found
        unknowns = {self.symbols[name] for name in found.unknowns}
        potential = read_formula(found.potential, self.scope) if found.potential else None
        if potential is not None and not unknowns:
            raise InputError("[system] potential: there are no unknowns. Declare them in [unknowns].")
        if potential is not None and self.scope.values.get("potential", potential) != potential:
            raise InputError(
                "[system] potential: 'potential' is also declared as something else. Rename that."
            )
        declared = list(self.symbols.values())
        for formula in (*found.equations, *found.given, *filter(None, [found.potential])):
            names = chains.upstream(syntax.free_names(formula.tree), self.needs) & set(self.formulas)
            calls = (
                x for f in (formula, *map(self.formulas.__getitem__, names)) for x in syntax.walk(f.tree)
            )
            for call in (x for x in calls if isinstance(x, syntax.Call) and x.name == "subs" and x.operands):
                if chains.upstream(syntax.free_names(call.operands[0]), self.uses) & set(found.unknowns):
                    raise InputError(
                        f"{formula.place}: subs would solve the system inside itself. Use it in an output."
                    )
        if found.potential:
            with located(found.potential.place):
                refuse_idle_derivative(potential, unknowns, declared, self.proportions)
        equations = []
        for formula in found.equations:
            with located(formula.place):
                equations.append(equation(formula.tree, self.scope))
                refuse_idle_derivative(sp.Tuple(*equations[-1]), unknowns, declared, self.proportions)
                if unknowns and not unknowns & reached(equations[-1].residual):
                    raise InputError("the equation does not depend on any unknown.")
        if potential is None and len(equations) != len(unknowns):
            raise InputError(
                f"[system] equations: {_count(len(equations), 'equation')} for "
                f"{_count(len(unknowns), 'unknown')}. Give one for each name in [unknowns], or a potential."
            )
        used = reached(sp.Tuple(*(e.residual for e in equations), 0 if potential is None else potential))
        for name, variable in found.unknowns.items():
            if self.symbols[name] not in used:
                raise InputError(f"{variable.place}: appears nowhere in [system], so nothing determines it.")
        return potential, tuple(equations)

    def given(self) -> tuple[sp.Rel, ...]:
        unknowns, links = {self.symbols[name] for name in self.found.unknowns}, list[sp.Rel]()
        for formula in self.found.given:
            with located(formula.place):
                chain = conditions(formula.tree, self.pasted_scope(formula.tree))
                if unknowns.isdisjoint(sp.Tuple(*chain).free_symbols):
                    raise InputError("it holds no unknown. Put a condition on parameters in [parameters].")
                links += chain
        return tuple(links)

    def output(self, formula: Formula) -> sp.Basic:
        """A scalar, or a matrix of exact sizes."""
        with located(formula.place):
            value = matrix_reader(self.scope).value(formula.tree)
        if isinstance(value, Matrix) and value.shape != (1, 1) and ANY not in value.shape:
            if not (growing := value.atoms(Size) & set(self.proportions)):
                return value
            advice = "Take its tr or logdet" if value.shape[0] == value.shape[1] else "Take its norm"
            raise InputError(
                f"{formula.place}: expected a scalar, not the matrix {described(value)}, as only a scalar "
                f"has a limit. {advice}. For the exact matrix, take {min(map(str, growing))} out of [sizes]."
            )
        return read_formula(formula, self.scope)

    def outputs(self) -> dict[str, sp.Expr]:
        outputs = {}
        for name, formula in self.found.outputs.items():
            outputs[name] = self.scope.values.get(name)
            if isinstance(outputs[name], Matrix):
                outputs[name] = self.output(formula)
            if self.formulas.get(name) is not formula and self.output(formula) != outputs[name]:
                raise InputError(f"{formula.place}: {name} already means something else. Rename the output.")
        outputs = outputs or {name: self.symbols[name] for name in (*self.found.unknowns, *self.found.states)}
        outputs |= {name: self.symbols[name] for name in self.found.goals}
        has_matrices = any(isinstance(value, Matrix) for value in self.scope.values.values())
        if not (outputs or has_matrices or self.found.claims):
            raise InputError('[outputs]: there is nothing to compute. Add a line such as value = "...".')
        return outputs

    def model(self, name: str) -> Model:
        parameters, functions, unknowns = self.parameters(), self.functions(), self.unknowns()
        macros, laws = read_macros(self.found, self.scope), read_laws(self.found, self.scope)
        recursion = read_recursion(self.found, self.symbols, self.domains, self.pasted)
        potential, equations = self.system(recursion)
        named = {key: self.scope.values[key] for key in self.found.definitions}
        outputs = self.outputs()
        resolved = Resolver(self.scope, {name: formula.tree for name, formula in self.formulas.items()})
        for key in self.order:  # In order, so that a long chain needs no deep recursion.
            resolved.definition(key)
        return Model(
            name=name,
            title=self.found.title,
            parameters=tuple(p for p in parameters if p.name not in self.found.goals),
            optimised=read_optimised(self.found, self.scope, parameters),
            functions=functions,
            vectors=self.found.vectors,
            covariances={
                x.name: CovarianceValue(x.name, str(x.shape[0]))
                for x in covariances(sp.Tuple(*(x for x in named.values() if isinstance(x, Matrix))))
            },
            macros=macros,
            laws=laws,
            recursion=recursion,
            unknowns=unknowns,
            potential=potential,
            equations=equations,
            given=self.given(),
            select=self.found.select,
            definitions={key: value for key, value in named.items() if not isinstance(value, Matrix)},
            sizes=self.proportions,
            matrices={key: value for key, value in named.items() if isinstance(value, Matrix)},
            outputs=outputs,
            claims=tuple(read_claim(*pair, resolved) for pair in self.found.claims.items()),
            written=self.written(resolved),
        )

    def written(self, resolved: Resolver) -> dict[tuple[Any, ...], Tree]:
        def named(name: str, formula: Formula) -> Tree:
            if self.formulas.get(name) is not formula:
                return resolved(formula.tree)
            tree, value = resolved.definition(name), self.scope.values[name]
            return replace(tree, meaning=value) if isinstance(value, Shared) else tree

        found = self.found
        trees: dict[tuple[Any, ...], Tree] = {("outputs", n): named(n, f) for n, f in found.outputs.items()}
        trees |= {("definitions", name): named(name, f) for name, f in found.definitions.items()}
        if found.potential:
            trees["potential",] = resolved(found.potential.tree)
        places: dict[tuple[str, ...], Formula] = {
            ("optimised", n): goal for n, (_, goal) in found.goals.items()
        }
        places |= {("recursion", "steps"): found.steps} if found.steps else {}
        for name, (first, step) in found.moves.items():
            places |= {("recursion", name, "initial"): first, ("recursion", name, "next"): step}
        for place, formula in places.items():
            read_formula(formula, self.scope)
            trees[place] = resolved(formula.tree)
        for i, formula in enumerate(found.equations):
            sides = formula.tree.children if isinstance(formula.tree, syntax.Comparison) else [formula.tree]
            trees |= {("equations", i, k): resolved(side) for k, side in enumerate(sides)}
        return trees
