"""Random matrix expressions, as a user would write them."""

import re
from fractions import Fraction as F

from pairings import Deterministic, Random, moment

HEADER = """[parameters]
phi = "positive"
t = "positive"
z = "upper"
[sizes]
d = "1"
n = "1/phi"
p = "3/2"
[matrices]
X = "gaussian(n, d, variance=1/n)"
Y = "gaussian(p, d, variance=1/d)"
Z = "gaussian(n, p, variance=2/(n + p))"
G = "gaussian(d, d, variance=1/(2*d))"
W = "wigner(d, variance=1/d)"
V = "wigner(n, variance=1/(2*n))"
S = "diagonal(d, values=[1, 2], weights=[1/4, 3/4])"
A = "diagonal(d, values=[1/2, -1])"
B = "blocks(d, [[1, 1/2], [1/2, 1]])"
C = "blocks(d, [[0, 1], [-1/2, 1/2]])"
T = "diagonal(n, values=[3/2, 1/2])"
[outputs]
"""
# The same with covariances that do not commute, one of them singular, and with vectors.
COVARIANCES = {
    "S": [[2, 1, 0, 0], [1, 2, 1, 0], [0, 1, 2, 1], [0, 0, 1, 2]],
    "A": [[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 0.5]],
    "B": [[1, 0, 0.5, 0], [0, 1, 0, -0.5], [0.5, 0, 1, 0], [0, -0.5, 0, 1]],
    "C": [[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0.5, 0], [1, 0, 0, 1]],
}
GENERAL = re.sub(r'(?m)^([SABC]) = ".*"$', r'\1 = "covariance(d)"', HEADER).replace(
    "[outputs]",
    "".join(f'{x}{k} = "gaussian({k}, 1, variance=1/{k})"\n' for x in "uv" for k in "dnp") + "[outputs]",
)
SHAPES = {"X": "nd", "Y": "pd", "Z": "np", "V": "nn", "T": "nn"} | dict.fromkeys("GWSABC", "dd")
SHAPES |= {f"{name}.T": SHAPES[name][::-1] for name in "XYZGC"}


def letters(phi, is_general=False):
    """The matrices of HEADER or of GENERAL, with every size cut into four equal parts."""
    d, n, p, half = F(1), 1 / phi, F(3, 2), F(1, 2)

    def diagonal(*values):
        return Deterministic(tuple(tuple(F(x) * (i == j) for j in range(4)) for i, x in enumerate(values)))

    def blocks(*rows):
        cells = range(4)
        return Deterministic(
            tuple(tuple(F(rows[i // 2][j // 2]) * (i % 2 == j % 2) for j in cells) for i in cells)
        )

    found = {
        "X": Random("X", n, d, 1 / n),
        "Y": Random("Y", p, d, 1 / d),
        "Z": Random("Z", n, p, 2 / (n + p)),
        "G": Random("G", d, d, half),
        "W": Random("W", d, d, 1 / d, symmetric=True),
        "V": Random("V", n, n, half / n, symmetric=True),
        "S": diagonal(1, 2, 2, 2),
        "A": diagonal(half, half, -1, -1),
        "B": blocks([1, half], [half, 1]),
        "C": blocks([0, 1], [-half, half]),
        "T": diagonal(3 * half, 3 * half, half, half),
    }
    for name, rows in COVARIANCES.items() if is_general else ():
        found[name] = Deterministic(tuple(tuple(map(F, row)) for row in rows))
    return found | {f"{name}.T": letter.T for name, letter in found.items()}


def word(rng, rows, columns, length):
    """Names whose product has this shape: `length` of them, or one more."""
    names, size = [], rows
    while len(names) < length or size != columns:
        last = len(names) >= length
        names.append(
            rng.choice([k for k, s in SHAPES.items() if s[0] == size and (not last or s[1] == columns)])
        )
        size = SHAPES[names[-1]][1]
    return names


def polynomial(rng, phi, is_general=False):
    """tr(P M Pᵀ N)/size with P a sum of words, so that it is seldom zero; and its exact limit."""
    outer, inner = rng.choice("ddn"), rng.choice("ddn")
    terms = [
        (rng.choice([F(1), F(-2), F(1, 3)]), word(rng, outer, inner, rng.randint(1, 3))) for _ in range(2)
    ]
    middle, end = word(rng, inner, inner, rng.randint(0, 2)), word(rng, outer, outer, rng.randint(0, 1))
    if rng.random() < 0.6:
        middle += [name[0] if name.endswith(".T") else f"{name}.T" for name in reversed(middle)]
    p = "(" + " + ".join(f"({c})*{' @ '.join(names)}" for c, names in terms) + ")"
    known = letters(phi, is_general)

    def product(left, right):
        transposed = [known[name].T for name in reversed(right)]
        return moment([*map(known.get, left + middle), *transposed, *map(known.get, end)])

    exact = sum(a * b * product(left, right) for a, left in terms for b, right in terms)
    return f"tr({' @ '.join([p, *middle, f'{p}.T', *end])})/{outer}", exact


def form(rng, phi):
    """The inner product of two sums of words times vectors, in GENERAL; and its exact limit."""
    size, known = rng.choice("ddn"), letters(phi, True)
    shares = {"d": F(1), "n": 1 / phi, "p": F(3, 2)}
    vectors = [rng.choice("uv") + rng.choice("dnp") for _ in range(2)]
    terms = [(rng.choice([1, -2, 3]), u, word(rng, size, u[1], rng.randint(1, 2))) for u in vectors * 2]
    left, right = terms[:3], terms[1:]
    exact = sum(
        a
        * b
        * moment([*map(known.get, y), *(known[name].T for name in x[::-1])])
        * shares[size]
        / shares[u[1]]
        for a, u, x in left
        for b, v, y in right
        if u == v
    )
    sides = (" + ".join(f"({c})*{' @ '.join(x)} @ {u}" for c, u, x in side) for side in (left, right))
    return "({}).T @ ({})".format(*sides), exact


# Matrices in GENERAL whose ranks are far from a threshold at phi = 1/4 and at phi = 4, with their shapes.
DESIGNS = {
    "X": "nd",
    "X @ sqrt({0})": "nd",
    "T @ X @ {0}": "nd",
    "{0} @ X.T @ Z": "dp",
    "X @ {0} @ X.T": "nn",
    "(Z @ Y @ {0} + X)": "nd",
}


def estimator(rng, design):
    """The squared error of a fit by pinv of one of the DESIGNS; and its mean over the vectors."""
    rows, columns = DESIGNS[design]
    matrix, probe = design.format(rng.choice("SAC")), rng.choice(["", f"{_product(rng, 'd', columns, 1)} @ "])
    noise, fit, u = _product(rng, rows, "d", 1), f"pinv({matrix})", f"u{columns}"
    return (
        f"norm({probe}({fit} @ ({matrix} @ {u} + t*{noise} @ vd) - {u}/2))^2",
        f"norm({probe}({fit} @ {matrix} - I/2))^2/{columns} + t^2*norm({probe}{fit} @ {noise})^2/d",
    )


def _product(rng, rows, columns, most=2):
    return "(" + " @ ".join(word(rng, rows, columns, rng.randint(1, most))) + ")"


def _gram(rng, size):
    factor = _product(rng, size, rng.choice("dnp"))
    return f"{factor} @ {factor}.T"


def _symmetric(rng, size):
    factor = _product(rng, size, size)
    return f"{factor} + {factor}.T"


def _features(rng):
    return f"entrywise({rng.choice(['tanh', 'erf', 'sin', 'x + x^3/6'])}, Y @ X.T*sqrt(n))/sqrt(d)"


# Matrices of size d × d, or p × p for features, that have inverses at every point.
KINDS = {
    "positive": lambda rng: f"{_gram(rng, 'd')} + t*{rng.choice('ISB')}",
    "sum": lambda rng: f"{_gram(rng, 'd')} + {_gram(rng, 'd')} + t*I",
    "spectral": lambda rng: f"{_symmetric(rng, 'd')} + {rng.choice('SAB')} - z*I",
    "nested": lambda rng: f"inv({_gram(rng, 'd')} + t*I) + {_gram(rng, 'd')} + {rng.choice('ISB')}/2",
    # The symmetric part is positive definite.
    "skew": lambda rng: "{0} - {0}.T + {1} + t*{2}".format(
        _product(rng, "d", "d"), _gram(rng, "d"), rng.choice("ISB")
    ),
    "dominant": lambda rng: f"{_product(rng, 'd', 'd')} + (12 + t)*I",
    "features": lambda rng: "{0} @ ({0}).T + t*I".format(_features(rng)),
}


def rational(rng, kind, is_general=False):
    matrix = KINDS[kind](rng)
    size = "p" if kind == "features" else "d"
    probe = "Y @ Y.T" if kind == "features" else rng.choice(["S", "B", "C", _gram(rng, "d")])
    forms = ["tr({R})", "tr({R} @ {P})", "tr({R} @ {P})", "tr({R} @ {P} @ {R}.T)"]
    # With covariances a logdet is derived only if no random matrix stands in two terms.
    form = rng.choice(forms + ["logdet({M})"] * (not is_general or kind == "positive"))
    return form.format(R=f"inv({matrix})", P=probe, M=matrix) + f"/{size}"
