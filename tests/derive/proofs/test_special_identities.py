"""Pseudoinverses, powers, sums, norms and kinds: what is proved holds, at singular matrices too."""

import random
import tomllib
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest
import sympy as sp
from flint import acb

from resolvent.derive.calculus.matrices import rewriting
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.steps import as_latex, as_text
from resolvent.derive.proofs.matrix_identities import deduce
from resolvent.derive.proofs.matrix_values import Instance, entries_of, evaluate_exactly
from resolvent.reading.files import build_model

DOCUMENT = tomllib.loads(Path(__file__).with_name("special_identities.toml").read_text(encoding="utf-8"))
TRAPS, GROUPS = DOCUMENT.pop("traps"), DOCUMENT.pop("identities")
VALUES = {"k": [1, 2, 4], "l": [1, 3], "i": [0, 1, 2], "h": [-2, -1, 0, 2], "t": [1, 2], "c": [-2, 0, 1]}
VALUES["z"] = [2, 1 + sp.I]


def read(claims):
    model = build_model({**DOCUMENT, "claims": {f"c{i}": claim for i, claim in enumerate(claims)}}, "special")
    return [m.comparable(claim.links[0].lhs, claim.links[0].rhs) for claim in model.claims]


def differs(sides, draws):
    """Whether exact arithmetic tells the sides apart, at small matrices that are often singular."""
    rng = random.Random(0)
    for _ in range(draws):
        sizes, pool = (
            {"n": rng.randint(1, 3), "d": rng.randint(1, 3)},
            rng.choice([[0, 0, 1, -1], range(-3, 4)]),
        )

        def drawn(leaf):
            shape = [sizes.get(str(size), 1) for size in leaf.shape]  # noqa: B023
            return leaf.example(sp.ImmutableMatrix(*shape, lambda *_: rng.choice(pool)))  # noqa: B023

        scalars = {name: sp.S(rng.choice(values)) for name, values in VALUES.items()}
        point = Instance(
            sizes, scalars, {leaf.name: drawn(leaf) for leaf in sp.ordered(sides.atoms(m.Named))}
        )
        with suppress(UndefinedError, PrecisionError):
            left, right = (entries_of(evaluate_exactly(side, point)) for side in sides)
            if any(abs(acb(a) - acb(b)) > 1e-9 * (1 + abs(acb(a))) for a, b in zip(left, right, strict=True)):
                return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_identities_are_proved_and_hold_at_singular_matrices(group):
    claims = [claim for claim, _ in GROUPS[group]]
    for claim, sides in zip(claims, read(claims), strict=True):
        proof = deduce(*sides)
        assert proof and not proof.real_part_only, claim
        assert as_text(proof.steps) and as_latex(proof.steps)
        assert not differs(sides, 4), claim


@pytest.mark.slow
@pytest.mark.parametrize("group", [*GROUPS, "traps"])
def test_false_claims_are_not_deduced(group, monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_REWRITES", 1500 if group == "traps" else 400)
    slips = (f"{claim.split(' = ')[0]} = {wrong}" for claim, wrong in GROUPS.get(group, []))
    claims = list(slips) or TRAPS
    for claim, sides in zip(claims, read(claims), strict=True):
        assert differs(sides, 200), claim
        assert deduce(*sides) is None, claim


@pytest.mark.slow
def test_whatever_is_deduced_holds_at_singular_matrices(monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_REWRITES", 400)
    rng, claims = random.Random(17), []
    bases = ["A", "S", "Q", "P", "(c*S)", "(u @ v.T)", "(D @ pinv(D))", "(I - t*D @ D.T)"]
    forms = ["{}", "{}.T", "pinv({})", "inv({})", "{}^k", "{}^i", "{}^h", "{}^(k - 1)", "sum({}^j, j, 1, i)"]
    for base, wrapper in product(bases, ["{}", "{}", "tr({})", "det({})", "norm({})"] * 2):
        factors = [rng.choice(forms).format(base) for _ in range(3)]
        others = rng.sample(factors, rng.choice([1, 2, 3, 3]))
        if others != factors:
            claims.append(" = ".join(wrapper.format(" @ ".join(side)) for side in (factors, others)))
    deduced = [(claim, sides) for claim, sides in zip(claims, read(claims), strict=True) if deduce(*sides)]
    assert len(deduced) >= 10
    assert [claim for claim, sides in deduced if differs(sides, 12)] == []


@pytest.mark.parametrize(
    ("claim", "invertible"),
    [
        ("pinv(D) = inv(D.T @ D) @ D.T", ("D.T @ D",)),
        ("sqrt(P) @ inv(P) @ sqrt(P) = I", ()),
        ("A^(-k) @ A^k = I", ("A",)),
        ("A^h @ A = A^(h + 1)", ("A (for a negative power)",)),
        ("sum(A^(k - j), j, 0, k) = sum(A^j, j, 0, k)", ()),
        ("A.T @ diff(det(A), A) = det(A)*I", ()),
    ],
)
def test_a_proof_lists_what_it_takes_to_be_invertible(claim, invertible):
    assert deduce(*read([claim])[0]).invertible == invertible


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("pinv(D.T @ D) = pinv(D) @ pinv(D).T", "Penrose"),
        ("sum(A^j @ (A - B) @ B^(k - 1 - j), j, 0, k - 1) = A^k - B^k", "By induction on k"),
        ("det(Q @ Q) = 1", "det(Q)**2 = 1"),
        ("det(A + u @ v.T) + det(A - u @ v.T) = 2*det(A)", "dense set"),
    ],
)
def test_the_steps_give_the_reason(claim, reason):
    assert reason in as_text(deduce(*read([claim])[0]).steps)


def test_a_condition_may_keep_a_sum_from_being_empty():
    (sides,) = read(["sum(A^j, j, l, h) @ (I - A) = A^l - A^(h + 1)"])
    high, low = sp.ordered(sides.free_symbols - sides.atoms(m.Size))
    assert deduce(*sides, given=[high >= low - 1]) and deduce(*sides, given=[low - 2 < high])
    assert deduce(*sides, given=[high >= low - 2]) is None and deduce(*sides, given=[high <= low]) is None
