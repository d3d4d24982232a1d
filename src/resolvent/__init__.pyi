"""The API. Type checkers read this list, and so does __init__.py, which imports each name on first use.

Each function is `exclusive`: it has the precisions of flint and mpmath to itself.
"""

from .api.comparison import compare as compare
from .api.deriving import derivation as derivation
from .api.entry import evaluate as evaluate
from .api.entry import load as load
from .api.entry import roots as roots
from .api.entry import spectrum as spectrum
from .api.entry import transitions as transitions
from .api.simulating import simulate as simulate
from .api.symbolic import E as E
from .api.symbolic import expression as expression
from .api.testing import pytest_cases as pytest_cases
from .api.verification import verify as verify
from .claims.python import PythonClaim as PythonClaim
from .derive.language.errors import InputError as InputError
from .derive.language.errors import PrecisionError as PrecisionError
from .derive.language.errors import ResolventError as ResolventError
from .studies.kuzborskij.design_risk import data as data
from .studies.seroussi_zeitouni.linear_estimator import linear_estimator as linear_estimator

__version__: str
