"""The record of a paper."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Paper:
    """Each part is named as "module:attribute" within `package`, and is imported only when it is used."""

    name: str
    title: str
    package: str
    # What `resolvent simulate` runs and `resolvent plot` draws: an Experiment for each name.
    experiments: Mapping[str, str] = field(default_factory=dict)
    # What `resolvent derive` checks beyond the usual: ExtraChecks for each built-in model.
    checks: Mapping[str, str] = field(default_factory=dict)

    def part(self, name: str) -> Any:
        return resolve_name(f"{self.package}.{name}")
