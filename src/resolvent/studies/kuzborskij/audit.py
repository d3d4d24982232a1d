"""The statements of the paper as it prints them, misprints included."""

from pathlib import Path

from resolvent.claims.audit import Audit
from resolvent.studies.assembly import assembled
from resolvent.studies.kuzborskij import risk, spectra

FILES = ("formulas", "descent", "inequalities")
PREFACE = (
    "The picture of the appendix stands: its decomposition and its closed form are right, and Theorem 2 "
    "holds once λ₁² is replaced by λ₁. Theorem 2, Corollary 1, Proposition 3 and Lemmas 1 and 3 are false as "
    "printed. Only the appendix was read, from text extracted from the PDF, so a misprint may be the "
    "extraction's and not the authors'."
)
UNCHECKED = {
    "The constants of Theorems 3 to 5": "They are quoted from Tropp and from Vershynin. They were tried on "
    "samples, and not compared with those texts.",
    "The threshold at width n, and Sections E to G": "Experiments, not statements: see resolvent simulate "
    "image-width.",
    "The sub-Gaussian norm": "The appendix does not define it. The witnesses hold for the Orlicz and the "
    "moment form unless they say otherwise.",
}


def audit() -> Audit:
    entries = assembled(Path(__file__).parent, FILES, [*risk.claims(), *spectra.claims()])
    return Audit("Kuzborskij et al.: optimization in double descent", entries, PREFACE, UNCHECKED)
