"""The statements of the paper as it prints them, misprints included."""

from pathlib import Path

from resolvent.claims.audit import Audit
from resolvent.studies.assembly import assembled
from resolvent.studies.seroussi_zeitouni import estimators, first_layer, fisher, second_layer

FIRST = ("bounds", "potential", "identities", "gaussian")
# The claims of these files stand where the modules name them.
PLACED = ("estimators", "first_layer", "second_layer", "fisher")
PREFACE = (
    "The main theorem stands: (7) and (8) are right as printed, and none of the errata below overturns it. "
    "Four statements are false: part of Remark 3.2, (12), and for some activations Lemmas 5.3 and C.3. The "
    "rest are misprints. The statements were read from text extracted from the PDF, so a misprint may be "
    "the extraction's and not the authors'."
)
UNCHECKED = {
    "Remarks 3.4 and 3.7, and the text after (12)": "Comments on recovery, on the literature and on which "
    "bound tends to be larger are not formulas.",
    "Under (8), and Sections 3.2 and 4.1": "Wording: the half-plane after the rotation, biased for "
    "unbiased, and variance for precision.",
    "(60), (62), (80), (81)": "Concentration steps with constants that are not given.",
    "Theorem A.1, and condition 2 of Theorem A.3": "Quoted results and a hypothesis. Their uses are checked.",
    "(83)": "A transpose is missing, so the shapes do not fit. lemma-c.1 is checked with it.",
    "(91), (93), (95), (97)": "Not line by line. lemma-c.3-corrected checks their sum.",
}


def audit() -> Audit:
    claims = [*estimators.claims(), *first_layer.claims(), *second_layer.claims(), *fisher.claims()]
    entries = assembled(Path(__file__).parent, FIRST + PLACED, claims)
    return Audit(
        "Seroussi and Zeitouni: lower bounds on the generalization error", entries, PREFACE, UNCHECKED
    )
