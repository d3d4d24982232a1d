"""What every form of a report says about a verdict."""

from collections import Counter

from resolvent.reports.verdict import Problem, Verdict, Verification


def label(verdict: Verdict) -> str:
    if verdict.expect == "refuted" and verdict.passed:
        return "refuted, as expected"
    if verdict.passed or verdict.expect == "holds":
        return verdict.verdict
    return f"{verdict.verdict}, but expected {verdict.expect}"


def summary(result: Verification) -> str:
    counts = "; ".join(f"{count} {name}" for name, count in Counter(map(label, result.verdicts)).items())
    failed = sum(not verdict.passed for verdict in result.verdicts)
    ending = "Interrupted." if result.interrupted else f"{failed} did not pass." if failed else "Passed."
    return f"{len(result)} claim{'s' * (len(result) != 1)}: {counts}. {ending}"


def written(value: object) -> str:
    return f"[{', '.join(map(written, value))}]" if isinstance(value, list | tuple) else str(value)


def readings(verdict: Verdict) -> dict[str, str]:
    """The claim as it was typed and as it was read, by heading."""
    found = {
        "As typed": verdict.typed if verdict.latex else "",
        "As read": verdict.statement,
        "About": "the limit of large sizes" * (verdict.reading == "limit"),
        "Where": ", ".join(verdict.where),
    }
    return {heading: text for heading, text in found.items() if text}


def problem_heading(result: Verification, problem: Problem) -> str:
    return "The problem" + f": {problem.title}" * (len(result.problems) > 1)


def facts(verdict: Verdict) -> dict[str, str]:
    """Where a claim fails and what to do about it, by heading."""
    left, right = verdict.sides or ("", "")
    found = {
        "Breaks at": f"link {verdict.link}" if verdict.link else "",
        "Witness": ", ".join(f"{k} = {written(v)}" for k, v in (verdict.counterexample or {}).items()),
        "Left side": left,
        "Right side": right,
        "Difference": f"left - right = {verdict.difference}" * bool(verdict.difference),
        "Suggestion": verdict.suggestion,
        "Rerun": verdict.rerun,
    }
    return {heading: text for heading, text in found.items() if text}
