"""The fitted model as an equation, in text or LaTeX."""

import math
import re
from collections.abc import Callable, Iterator

from countfit.arguments import require_choice
from countfit.design.syntax import title
from countfit.inference.analysis import Analysis
from countfit.inference.curves import smooths_of
from countfit.model.wording import Part
from countfit.phrases import printable
from countfit.present.labels import labels_of

LATEX_ESCAPES = {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip
MATH_ESCAPES = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", "<": r"\lt ", ">": r"\gt ", "|": "|"}
SPECIAL = r"[\\^~<>|#$%&_{}]"


def _latex_text(text: str) -> str:
    escaped = re.sub(SPECIAL, lambda found: LATEX_ESCAPES.get(found[0], "\\" + found[0]), printable(text))
    return rf"\text{{{escaped}}}"


def _notebook_text(text: str) -> str:
    """Notebooks show escapes within text as they are typed, so special characters stand outside it."""
    pieces = re.findall(rf"({SPECIAL})|((?:(?!{SPECIAL}).)+)", printable(text))
    return "".join(
        MATH_ESCAPES.get(sign, "\\" + sign) if sign else rf"\text{{{run}}}" for sign, run in pieces
    )


class Latex(str):
    """LaTeX for a document, which a notebook shows as mathematics."""

    for_notebook = ""

    def _repr_latex_(self) -> str:
        return f"$$\n{self.for_notebook}\n$$"


def equation(analysis: Analysis, style: str, digits: int) -> str:
    require_choice("format", style, ("text", "latex"))
    require_choice("digits", digits, range(1, 18))
    if style == "text":
        return _write(analysis, digits, printable, False)
    latex = Latex(_write(analysis, digits, _latex_text, True))
    latex.for_notebook = _write(analysis, digits, _notebook_text, True)
    return latex


def _write(analysis: Analysis, digits: int, word: Callable[[str], str], is_latex: bool) -> str:
    parts, found, labels = analysis.parts, analysis.coefficients, labels_of(analysis)
    coefficients = dict(zip(found.names, found.values.tolist(), strict=True))
    times = r" \cdot " if is_latex else " * "

    def bracketed(text: str) -> str:
        """Brackets keep a label of several words together."""
        return word(f"[{text}]" if " " in text else text)

    def amount(value: float) -> str:
        text = f"{abs(value):.{digits}g}"
        if is_latex:
            text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
        return text

    def additions(part: Part) -> Iterator[str]:
        """What the predictor has besides its coefficients."""
        for smooth in (each for each in smooths_of(analysis) if each.part == part.name):
            names = ", ".join(labels.name(title(own.margin.variable)) for own in smooth.variables)
            function, level = smooth.curve.term.call.function, smooth.curve.level
            if level is not None:  # Each level has a curve of its own.
                setting = labels.setting(smooth.by, level)
                yield (
                    word(f"{function}[{labels.level(smooth.by, level)}]({names})")
                    + times
                    + bracketed(setting)
                )
            elif smooth.by:
                yield word(f"{function}({names})") + times + bracketed(labels.name(smooth.by))
            else:
                yield word(f"{function}({names})")
        yield from map(word, part.offsets)
        for term in (each for each in analysis.design.latent if each.part == part.name):
            groups = labels.name(term.levels.name)
            columns = labels.random_columns(term)
            slopes = columns[term.columns.has_intercept :]
            yield from [word(f"effect[{groups}]")] * term.columns.has_intercept
            for k, text in enumerate(slopes, 1):
                yield word(f"slope{k if len(slopes) > 1 else ''}[{groups}]") + times + bracketed(text)

    lines = []
    for part in parts:
        pieces = []
        for term in part.terms:
            value, name = coefficients[term], term.removeprefix(part.prefix)
            if not math.isnan(value):
                pieces.append(
                    f"{'-' if value < 0 else '+'} {amount(value)}"
                    + ("" if name == "Intercept" else times + bracketed(labels.coefficient(term, False)))
                )
        right = " ".join([*pieces, *(f"+ {addition}" for addition in additions(part))]) or "0"
        right = re.sub(r"^\+ |^(-) ", lambda sign: sign[1] or "", right)
        symbol, link = part.words.symbol, part.words.link
        symbol = symbol.replace(f"[{analysis.design.spec.response_name}]", f"[{labels.response}]")
        left = r"\mu" if is_latex and symbol == "mu" else word(symbol)
        if link != "identity":
            left = rf"\operatorname{{{link}}}({left})" if is_latex else f"{link}({left})"
        lines.append(f"{left} {'&' * (is_latex and len(parts) > 1)}= {right}")
    if is_latex and len(lines) > 1:
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
    return "\n".join(lines)
