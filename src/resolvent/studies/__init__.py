"""Statements as each paper prints them, misprints included. Each subpackage has a function `audit()`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from resolvent.claims.audit import Audit

NAMES = {
    "seroussi-zeitouni": "Lower Bounds on the Generalization Error of Nonlinear Learning Models",
    "kuzborskij": "On the Role of Optimization in Double Descent, its appendix",
}


def audit(name: str) -> "Audit":
    found: Audit = import_module(f"{__name__}.{name.replace('-', '_')}").audit()
    return found
