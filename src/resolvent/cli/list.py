"""resolvent list"""

from argparse import Namespace
from typing import Any

from resolvent.cli.console import print_json, print_table
from resolvent.derive import models
from resolvent.derive.language.model import Model
from resolvent.derive.language.printing import text
from resolvent.studies import catalogue


def _entry(model: Model) -> dict[str, Any]:
    parts = model.parts[::-1]
    parameters = {
        p.name: f"{p.domain}" + ("" if p.default is None else f", default {text(p.default)}")
        for part in parts
        for p in part.parameters
        if p.name not in model.supplied
    }
    for part in parts:
        for name, default in part.functions.items():
            parameters[name] = "function" + ("" if default is None else f", default {text(default.expr)}")
    return {
        "name": model.name,
        "title": model.title,
        "parameters": parameters,
        "outputs": [*model.supplied, *model.outputs],
    }


def _settings(arguments: Namespace) -> int:
    if arguments.experiment == "data":
        from resolvent.studies.kuzborskij import design_risk

        settings = design_risk.SETTINGS.items()
    else:
        settings = catalogue.experiment(arguments.experiment).settings.items()
    if arguments.json:
        print_json({"settings": {n: {"default": s.default, "meaning": s.meaning} for n, s in settings}})
    else:
        print_table(("Setting", "Default", "Meaning"), [(n, s.default or "", s.meaning) for n, s in settings])
    return 0


def run(arguments: Namespace) -> int:
    if arguments.experiment:
        return _settings(arguments)
    entries = [_entry(models.built_in(name)) for name in models.BUILT_IN]
    summaries = {name: catalogue.experiment(name).summary for name in catalogue.EXPERIMENTS}
    titles = {name: paper.title for name, paper in catalogue.PAPERS.items()}
    if arguments.json:
        print_json({"models": entries, "audits": titles, "experiments": summaries})
        return 0
    rows = [
        (
            e["name"],
            e["title"],
            "\n".join(f"{n}: {d}" for n, d in e["parameters"].items()),
            ", ".join(e["outputs"]),
        )
        for e in entries
    ]
    print_table(("Model", "What it is", "Parameters", "Outputs"), rows)
    print_table(("Audit", "Paper"), list(titles.items()))
    print_table(("Experiment", "What it is"), list(summaries.items()))
    return 0
