"""By Kuzborskij, Szepesvári, Rivasplata, Rannen-Triki and Pascanu."""

from resolvent.studies.paper import Paper

PAPER = Paper(
    "kuzborskij",
    "On the Role of Optimization in Double Descent, its appendix",
    __name__,
    experiments={
        "image-width": "images:WIDTH",
        "image-depth": "images:DEPTH",
        "image-architectures": "images:DESIGNS",
    },
    checks={"least-squares": "checks:least_squares_checks"},
)
