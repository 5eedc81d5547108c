"""The fitted model as an equation, in text or LaTeX."""

import math
import re

from countfit.arguments import require_choice
from countfit.inference.analysis import Analysis
from countfit.phrases import printable

LATEX_ESCAPES = {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip


def _latex_text(text: str) -> str:
    escaped = re.sub(
        r"[\\^~<>|#$%&_{}]", lambda found: LATEX_ESCAPES.get(found[0], "\\" + found[0]), printable(text)
    )
    return rf"\text{{{escaped}}}"


def equation(analysis: Analysis, style: str, digits: int) -> str:
    require_choice("format", style, ("text", "latex"))
    require_choice("digits", digits, range(1, 18))
    is_latex, parts, found = style == "latex", analysis.parts, analysis.coefficients
    coefficients = dict(zip(found.names, found.values.tolist(), strict=True))
    word, times = (_latex_text, r" \cdot ") if is_latex else (printable, " * ")

    def amount(value: float) -> str:
        text = f"{abs(value):.{digits}g}"
        if is_latex:
            text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
        return text

    lines = []
    for part in parts:
        pieces = []
        for term in part.terms:
            value, name = coefficients[term], term.removeprefix(part.prefix)
            if not math.isnan(value):
                pieces.append(
                    f"{'-' if value < 0 else '+'} {amount(value)}"
                    + ("" if name == "Intercept" else times + word(name))
                )
        right = " ".join([*pieces, *(f"+ {word(addition)}" for addition in part.additions)]) or "0"
        right = re.sub(r"^\+ |^(-) ", lambda sign: sign[1] or "", right)
        left = r"\mu" if is_latex and part.words.symbol == "mu" else word(part.words.symbol)
        if part.words.link != "identity":
            left = (
                rf"\operatorname{{{part.words.link}}}({left})" if is_latex else f"{part.words.link}({left})"
            )
        lines.append(f"{left} {'&' * (is_latex and len(parts) > 1)}= {right}")
    if is_latex and len(lines) > 1:
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
    return "\n".join(lines)
