"""resolvent data"""

from argparse import Namespace
from pathlib import Path

from resolvent.cli.console import assignments
from resolvent.cli.simulate import Output
from resolvent.derive.language.time_limit import time_limit
from resolvent.studies.kuzborskij.design_risk import data


def run(arguments: Namespace) -> int:
    source = arguments.source.strip()
    output = Output(arguments, Path(source))
    with time_limit(arguments.timeout, "The analysis"):
        results = data(source, assignments(arguments.values))
    return 0 if output.deliver(results) else 2
