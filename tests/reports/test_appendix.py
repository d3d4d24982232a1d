"""`derive --appendix`, judged by pdflatex."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from places import EXAMPLES

import resolvent
from resolvent.checks.check import STATEMENT, Check
from resolvent.derive import models
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.language import boxes
from resolvent.derive.language.line_breaking import Displays
from resolvent.derive.language.naming import among
from resolvent.derive.language.prose import sentence
from resolvent.evaluation.sources import derived, posed
from resolvent.reports.appendix import section

needs_tex = pytest.mark.skipif(
    not (os.environ.get("CI") or all(map(shutil.which, ("pdflatex", "pdftotext")))),
    reason="needs TeX Live and poppler",
)
RIDGE = EXAMPLES / "ridge.toml"
STYLES = [(10, "amsmath"), (11, "amsmath"), (12, "amsmath"), (11, "amsmath,amssymb")]


def compiled(folder, body, points=12, packages="amsmath"):
    """The log, once it has shown no error and nothing overfull."""
    preamble = rf"\documentclass[{points}pt]{{article}}\usepackage{{{packages}}}\hfuzz=0pt"
    (folder / "paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    run = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    log = (folder / "paper.log").read_text(errors="replace")
    assert run.returncode == 0, log[-1500:]
    assert re.findall(r"(?:Overfull|Missing character).*\n.*", log) == []
    return log


def pages(folder, latex):
    """The text that the reader sees, without spaces."""
    assert latex.isascii()
    (folder / "section.tex").write_text(latex)
    compiled(folder, r"\input{section}")
    shown = subprocess.run(["pdftotext", "-raw", "paper.pdf", "-"], cwd=folder, capture_output=True)
    return re.sub(r"\s", "", shown.stdout.decode())


def unchecked(source):
    model, sweep = posed(source, {}, None, 120, complete=False)
    if model.exact_outputs:
        return resolvent.derivation(source, check=False).appendix()
    problem = derived(model, sweep.functions, 120)
    parts = ((*part.model.lemmas(), *readable(part.steps, part.model)) for part in problem.derivations)
    return section(problem.model, [step for part in parts for step in part], [])


@needs_tex
@pytest.mark.slow
def test_every_example_and_built_in_model_fits_the_page(tmp_path):
    sources = [*sorted(EXAMPLES.glob("*.toml")), *models.BUILT_IN]
    assert len(sources) > 30
    for k, source in enumerate(sources):
        (tmp_path / f"part{k}.tex").write_text(latex := unchecked(source))
        assert not re.search(r"resizebox|scalebox|\\tiny|\\scriptsize|\\footnotesize| @ |\*\*", latex), source
        used = set(re.findall(r"\\begin\{(\w+)", latex))
        assert used <= {"enumerate", "equation", "align", "split", "cases", "bmatrix", "matrix"}
    for style in STYLES:
        compiled(tmp_path, "\n".join(rf"\input{{part{k}}}" for k in range(len(sources))), *style)


@needs_tex
@pytest.mark.slow
def test_the_command_writes_the_model_the_steps_and_the_checks(cli, tmp_path):
    run = cli("derive", EXAMPLES / "marchenko_pastur.toml", "--appendix", "a.tex", "--json")
    assert run.status == 0 and run.json["appendix"] == "a.tex" and "Wrote a.tex" in run.err
    latex = (tmp_path / "a.tex").read_text()
    assert r"\mathcal{N} (0, \frac{1}{n})" in latex and r"$\lambda > 0$" in latex
    assert latex.count(r"\item ") == len(run.json["steps"])
    shown = pages(tmp_path, latex)
    assert shown.count("pass") == len(run.json["checks"]) + 1 and "Everycheckpassed" in shown


def test_it_says_when_nothing_was_checked(cli, tmp_path):
    assert cli("derive", RIDGE, "--appendix", "a.tex", "--no-check").status == 0
    latex = (tmp_path / "a.tex").read_text()
    assert "Nothing was checked" in latex and "tabular" not in latex and "passed" not in latex


@needs_tex
def test_failed_checks_are_shown_and_a_long_table_runs_over_pages(tmp_path):
    detail = "at x=0.3333333333333333 y=1e-300 value is " + "1" * 90 + " as derived; " + "so it is, " * 400
    failed = Check("a_b: limits", False, STATEMENT, detail, 3, ("there",))
    checks = (replace(failed, passed=True), failed, replace(failed, points=0, failures=()))
    result = resolvent.derivation("x + 1", check=False)
    shown = pages(tmp_path, replace(result, checks=checks).appendix())
    assert "1ofthe3checksfailed" in shown and shown.count("FAIL") == shown.count("evidence") == 1
    assert "notconfirmed" in re.sub(r"\s", "", replace(result, checks=checks[::2]).appendix())


@needs_tex
def test_the_authors_text_stays_text(tmp_path):
    title = r"50% of $5 & \input{x} #1 a_b ~ ^ } --- Erdős Å ß 变 😀 ϵ" + "\n\n" + "W" * 80
    long = "n" * 100
    names = ["größe", "变量", "π", "varkappa", "Ω_é", long]
    source = {
        "title": title,
        "parameters": dict.fromkeys(names, "positive"),
        "outputs": {"риск": f"({' + '.join(names)})/(1 + {long})", "slope": "diff(риск, 变量)"},
    }
    shown = pages(tmp_path, resolvent.derivation(source, check=False).appendix())
    assert all(part in shown for part in ("50%of$5&\\input{x}#1", "---", "[U+53D8]", "[U+1F600]", "W" * 80))


def test_it_follows_the_rule_for_files(cli, tmp_path):
    command, path = ("derive", "x + 1", "--no-check", "--appendix"), tmp_path / "a.tex"
    assert cli(*command, path).status == cli(*command, path).status == 0
    path.write_text(edited := path.read_text() + "Mine.\n")
    run = cli(*command, path)
    assert run.status == 2 and "has been changed" in run.err and not run.out and path.read_text() == edited
    assert cli(*command, path, "--force").status == 0 and "Mine" not in path.read_text()
    assert "End its name in .tex" in cli(*command, "a.pdf").err


def test_python_writes_it_too_and_keeps_a_parameter_of_that_name(tmp_path):
    result = resolvent.derivation(RIDGE, appendix=tmp_path / "a.tex", check=False)
    lines = (tmp_path / "a.tex").read_text().splitlines(keepends=True)
    assert lines.pop(1).startswith("% Receipt") and "".join(lines) == result.appendix()
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith(".")] == ["a.tex"]
    assert resolvent.derivation("appendix + 1", appendix="0.5").passed


SUM = " + ".join(rf"\alpha_{{{k}}} x^{{{k}}}" for k in range(14))
WIDE = {
    "fraction": (rf"\frac{{{SUM}}}{{1 + {SUM}}}", r"r)^{-1}"),
    "over a letter": (rf"\frac{{{SUM}}}{{d}}", r"\frac{1}{d} \, \Bigl("),
    "root": (rf"\sqrt[3]{{{SUM}}}", r"r)^{1/3}"),
    "exponential": (rf"e^{{{SUM} + {SUM}}}", r"\exp"),
    "exponent": (rf"y^{{{SUM} + {SUM}}}", r"y^{B_{1}}"),
    "product": (" ".join(rf"\left(x + {k}\right)" for k in range(20)), r"\times"),
    "matrix": (rf"\begin{{bmatrix}} {SUM} & 0 \\ 0 & {SUM} \end{{bmatrix}}", r"B_{1} & 0 \\ 0 & B_{1}"),
    "many columns": (rf"\begin{{bmatrix}} {' & '.join(['100'] * 30)} \end{{bmatrix}}", "100, 100"),
    "cases": (
        rf"\begin{{cases}} {SUM} & \text{{for}}\: {SUM} > 0 \\0 & \text{{otherwise}} \end{{cases}}",
        "cases",
    ),
    "pages": (" + ".join([SUM] * 40), r"\notag"),
    "digits": ("1234567890" * 20, r"\backslash"),
    "brackets": (r"\log{\left(1 + x " * 14 + r"\right)}" * 14, r"\bigl("),
}


@needs_tex
def test_what_tex_cannot_break_is_written_another_way(tmp_path):
    shown = {name: "\n".join(Displays(numbered=True)([f"f = {x}"])) for name, (x, _) in WIDE.items()}
    assert [
        name
        for name, (_, sign) in WIDE.items()
        if sign.replace("Big", "big") not in shown[name].replace("Big", "big")
    ] == []
    body = "\n".join(rf"\item Then {display}" for display in shown.values())
    compiled(tmp_path, rf"\allowdisplaybreaks\begin{{enumerate}}{body}\end{{enumerate}}")


def test_breaking_drops_nothing_and_prefers_the_outermost_signs():
    terms = [rf"a_{{{k}}} \left(x + y + z + w + {k}\right)" for k in range(9)]
    (shown,) = Displays()(["f = " + " + ".join(terms)])
    lines = shown.splitlines()[2:-2]
    assert len(lines) > 2 and all(line.startswith(r"&\quad {}+ a_") for line in lines[1:])
    assert re.sub(r"\\quad|\\\\|&|\{\}|\s", "", "".join(lines)) == "f=" + "+".join(terms).replace(" ", "")


@pytest.mark.parametrize("operator", [r"\frac{d}{d x}", r"\left[x \mapsto x^{2}\right]", r"\mathbb{E}_{z}"])
def test_no_product_sign_parts_an_operator_from_its_argument(operator):
    for count in range(30, 50):
        (shown,) = Displays()([rf"f = {'a ' * count}{operator}\left[x y z w x y z w\right]"])
        assert r"\times \left[ x y" not in shown
    assert r"\times" in shown


def test_a_result_reads_as_in_print():
    latex = unchecked(EXAMPLES / "ridge_any_covariance.toml")
    assert r"\mathrm{df}_{2} &= \frac{1}{n} \operatorname{tr} \left( \Sigma^{2}" in latex
    assert r"$\Sigma \in \mathbb{R}^{d \times d}$ is deterministic and positive semidefinite" in latex
    assert str(resolvent.derivation("-a/(1 - g)", check=False)).endswith("a/(g - 1)")


@needs_tex
def test_widths_are_close_to_those_of_tex_and_not_below(tmp_path):
    formulas = [formula for name, (formula, _) in WIDE.items() if name not in ("pages", "many columns")]
    formulas += [
        r"\mathbb{E}_{z}\left[\operatorname{relu}\left(\frac{\mathrm{noise\_var}}{W M}\right)^{2}\right]"
    ]
    body = "\n".join(rf"\setbox0\hbox{{$\displaystyle {x}$}}\typeout{{wide=\the\wd0}}" for x in formulas)
    measured = re.findall(r"wide=([\d.]+)", compiled(tmp_path, f"{body} x", 10, "amsmath,amssymb"))
    ratios = [10 * boxes.width(boxes.read(x)) / float(w) for x, w in zip(formulas, measured, strict=True)]
    assert min(ratios) > 0.999 and max(ratios) < 1.2


@pytest.mark.parametrize(
    ("prose", "latex"),
    [
        ("For inv(X.T @ X + lambda*I), go on.", r"For $(X^{\top} X + \lambda I)^{-1}$, go on."),
        ("Here m1 is a trace, over d.", "Here $m_{1}$ is a trace, over $d$."),
        ("A root of the T-th power", "A root of the $T$-th power"),
        (
            "Stein's fixed-point form (30), and/or 2 of them",
            "Stein's fixed-point form (30), and/or 2 of them",
        ),
        ("It is uᵀ·Sigma·u or sqrt(d)/2.", r"It is $u^{\top} \Sigma u$ or $\sqrt{d}/2$."),
        ("spectral(exp(-x), S)", r"$[ x \mapsto \operatorname{exp} (-x) ] (S)$"),
        ("(error 3e-05)", r"(error $3 \cdot 10^{-5}$)"),
        ("x**(1/2) + (a + b)**2", "$x^{1/2} + (a + b)^{2}$"),
        ("Unclosed f(x + 100%", r"Unclosed $f$($x + 100$\%"),
    ],
)
def test_formulas_in_a_sentence_are_mathematics(prose, latex):
    with among(names=["lambda", "Sigma"]):
        assert sentence(prose, Displays()) == latex
