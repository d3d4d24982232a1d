"""What `verify` returns: verdicts that show themselves, and write their report."""

from os import PathLike
from pathlib import Path

from resolvent.derive.language.errors import InputError
from resolvent.reports.markdown import document
from resolvent.reports.page import HEADER, page, problems
from resolvent.reports.targets import Target, check, write
from resolvent.reports.verdict import Verdicts


def report_target(name: str | PathLike[str], force: bool = False) -> Target:
    if Path(name).suffix.lower() not in (".html", ".htm", ".md"):
        raise InputError(f"cannot write {Path(name)}: a report's name must end in .html or .md.")
    return Target(Path(name), force is True)


def report_file(target: Target, result: Verdicts) -> dict[Target, bytes]:
    text = HEADER + document(result) if target.path.suffix.lower() == ".md" else page(result)
    return {target: text.encode(errors="replace")}


class Verification(Verdicts):
    """The verdicts by name, in the order of the source."""

    def __repr__(self) -> str:
        return "\n".join([*(f"{v.name}: {v.label}" for v in self.verdicts), self.summary])

    def _repr_html_(self) -> str:
        return f"<p><b>{self.summary}</b></p>{problems(self)}" + "".join(
            v._repr_html_() for v in self.verdicts
        )

    def report(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write one self-contained HTML page, or a Markdown table if the name ends in .md."""
        check([target := report_target(path, force)])
        write(report_file(target, self))
