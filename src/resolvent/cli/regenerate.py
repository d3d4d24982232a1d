"""resolvent regenerate"""

from argparse import Namespace

from resolvent.api.regeneration import FOLDER, check_folder, differences, expected_files, regenerate
from resolvent.cli.console import print_json


def run(arguments: Namespace) -> int:
    if arguments.check:
        wrong = differences(FOLDER, expected_files())
    else:
        check_folder(FOLDER, arguments.force)
        wrong = regenerate(FOLDER, expected_files(), arguments.force)
    if arguments.json:
        print_json({"folder": str(FOLDER), "differences": wrong})
    else:
        lines = [f"{FOLDER / name} is {state}." for name, state in wrong.items()]
        print("\n".join(lines) or f"{FOLDER} is up to date.")
    return 1 if wrong else 0
