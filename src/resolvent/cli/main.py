"""The command line. It imports nothing heavy until a command runs."""

import argparse
import gc
import json
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from resolvent import __version__
from resolvent.derive.language.errors import InputError, ResolventError
from resolvent.derive.language.watching import watch_the_command
from resolvent.evaluation.defaults import TIMEOUT

VALUES = (
    "A value is a number (0.1, 1/3, 1e-9, 0.3+0.5j, inf), a list (1,2,5), a range (0:1:11, 1e-3:1e3:61:log), "
    "or for a function a name or an expression in x."
)


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 1e8:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="resolvent",
        description="Derive fixed-point equations, generate NumPy code for them, and check both.",
        epilog="Try: resolvent derive two-layer",
    )
    parser.add_argument("--version", action="version", version=f"resolvent {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, source: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=VALUES if source else None)
        sub.set_defaults(command=name)
        sub.add_argument("--json", action="store_true", help="print one JSON object; messages go to stderr")
        if source:
            sub.add_argument("source", metavar="SOURCE", help=source)
            sub.add_argument("values", nargs="*", metavar="name=value")
            add = sub.add_argument
            help_ = "narrow a name of an expression"
            add("--assume", action="append", default=[], metavar="name=domain", help=help_)
            add("--seed", type=_seed, default=0, help="seed of whatever is sampled (default 0)")
            help_ = "limit on one step (default 60)"
            add("--timeout", type=_seconds, default=TIMEOUT, metavar="SECONDS", help=help_)
        return sub

    model = "a built-in model, a .toml file, or one expression in quotes"
    add = command("derive", "show the derivation, write its evaluator and check it", model).add_argument
    add("--out", default="evaluators", metavar="DIR", help="where to write (default evaluators)")
    add("--no-check", action="store_true", help="skip the checks")
    add("--backend", choices=["numpy", "numba"], default="numpy", help="numba compiles the module's loops")
    add("--plain", action="store_true", help="a short module in plain float64, which states its error")
    add("--latex", action="store_true", help="print the steps as LaTeX")
    add("--appendix", metavar="FILE.tex", help="write the model, the steps and the checks as a section")

    add = command("eval", "compute the outputs at a point or over a sweep", model).add_argument
    add("--digits", type=int, metavar="N", help="print N correct digits, or fail (default: float64)")
    add(
        "--points",
        metavar="FILE",
        help="a CSV file with a column for each parameter and a row for each point",
    )
    add("--table", metavar="FILE", help="save the values as .csv or .json")
    add("--limit", action="append", default=[], metavar="name=point", help="the limits of the outputs there")
    add("--no-check", action="store_true", help="only solve: no check in balls, second route or other roots")

    claims = "a .toml file with [claims], one claim in quotes, or the audit of a paper"
    add = command("verify", "give a verdict and its evidence for every claim", claims).add_argument
    add("--claim", action="append", default=[], metavar="NAME", help="verify only this one; may be repeated")
    add("--report", metavar="FILE.html", help="write a self-contained page, or a table if FILE.md")
    add("--steps", action="store_true", help="print the steps of the proofs")
    add("--thorough", action="store_true", help="four times the points, samples and time")
    add("--simulate", action="store_true", help="compare every random-matrix limit with finite matrices too")

    add = command("simulate", "run an experiment: finite-size bounds, Fisher rank, SGD and more").add_argument
    add("source", metavar="EXPERIMENT", help="see resolvent list")
    add("values", nargs="*", metavar="name=value", help="see resolvent list EXPERIMENT")
    add("--seed", type=_seed, default=0, help="seed of whatever is sampled (default 0)")

    add = command("data", "the exact risk of gradient descent on your matrix, beside its bounds").add_argument
    add("source", metavar="FILE", help="a .npy, .npz or CSV file with a row for each sample")
    add("values", nargs="*", metavar="name=value", help="see resolvent list data")
    for name in ("simulate", "data"):
        add = commands.choices[name].add_argument
        add("--timeout", type=_seconds, metavar="SECONDS", help="limit on the whole run (default none)")
        add("--table", metavar="FILE", help="save the table as .csv or .json")
        add("--out", metavar="FILE", help="draw its figure as .png, .svg or .pdf")

    drawn = f"{model}, or an experiment such as figure-5"
    add = command("plot", "draw a spectrum, the outputs over a sweep, or an experiment", drawn).add_argument
    add("--out", required=True, metavar="FILE", help="a .png, .svg or .pdf; the data go beside it as .csv")
    add("--spectrum", metavar="MATRIX", help="a name or an expression in the file's matrices")
    add("--output", action="append", default=[], metavar="NAME", help="an output to draw (default: all)")
    add("--simulate", action="store_true", help="lay points from finite matrices over the curves")
    add(
        "--size",
        metavar="N",
        help="for --simulate: a dimension, such as 400 or n=400 (default: what is quick)",
    )
    add("--repeats", type=int, metavar="N", help="for --simulate: the draws at each point (default 20)")

    for name in ("eval", "plot"):
        add = commands.choices[name].add_argument
        add("--roots", action="store_true", help="every root, and whether it is stable")
        add("--transitions", action="store_true", help="the folds, bifurcations and crossings along a sweep")

    add = command("list", "show the built-in models, audits and experiments").add_argument
    add("experiment", nargs="?", metavar="EXPERIMENT", help="show its settings instead")
    add = command("regenerate", "rewrite the evaluators of the built-in models").add_argument
    add("--check", action="store_true", help="change nothing, and exit with 1 if a file differs")
    for name in ("derive", "verify", "simulate", "plot"):
        help_ = "run the simulations on this Dask scheduler (default: the local cores)"
        commands.choices[name].add_argument("--scheduler", metavar="ADDRESS", help=help_)
    for name in ("derive", "eval", "verify", "simulate", "data", "plot", "regenerate"):
        help_ = "also replace files that were edited, or came from elsewhere; never an input"
        commands.choices[name].add_argument("--force", action="store_true", help=help_)
    return parser, dict(commands.choices)


def _arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    if not argv or argv[0] not in commands:
        return parser.parse_args(argv)
    # A leading space keeps an expression such as -x**2 from being taken for an option.
    words = [f" {word}" if re.match(r"-(?!-|h$)", word) else word for word in argv[1:]]
    return commands[argv[0]].parse_intermixed_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _arguments(sys.argv[1:] if argv is None else argv)
    # What a command puts here is in its JSON even if it then fails.
    arguments.so_far = {}
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if argv is None:
            # SymPy makes many small objects and few cycles, so frequent collections cost a tenth of a run.
            gc.set_threshold(50_000)
            watch_the_command()
        status: int = import_module(f"resolvent.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
        if argv is None:
            gc.freeze()  # Python need not search all that for cycles as it exits.
    except ResolventError as error:
        print(error, file=sys.stderr)
        if arguments.json:
            print(json.dumps({**arguments.so_far, "error": str(error)}))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python would complain again when it closes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
