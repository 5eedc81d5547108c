"""Run the examples on the manual's pages. As a script, rewrite the output and figures that they show.

A `text` block straight after a `python` block is all that the code prints. An image after either
is the last figure that the code draws. `<!-- not run -->` above a block leaves it out.
In a guide, the commands of the `sh` blocks run too, after all the Python.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot

from countfit.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^(?P<skip><!-- not run -->\s*\n)?```python\n(?P<code>.*?)^```$"
    r"(?:\n\n```text\n(?P<output>.*?)^```$)?"
    r"(?:\n\n!\[[^\]]*\]\((?P<image>[^)]+)\))?",
    re.DOTALL | re.MULTILINE,
)
COMMAND = re.compile(r"^countfit (.*)", re.MULTILINE)


def examples(text):
    return [match for match in EXAMPLE.finditer(text) if not match["skip"]]


def run(page, draw=False):
    """Each example of a page, with what it prints. Later examples build on earlier ones."""
    matplotlib.use("Agg")
    text = page.read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    results = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in examples(text):
            padding = "\n" * text.count("\n", 0, example.start("code"))  # tracebacks give the page's line
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(padding + example["code"], page, "exec"), names)
            if example["image"]:
                assert pyplot.get_fignums(), f"No figure is drawn for {example['image']}"
                if draw:
                    pyplot.gcf().savefig(page.parent / example["image"], dpi=110)
            pyplot.close("all")
            results.append((example, printed.getvalue()))
        for command in COMMAND.findall(text.replace("\\\n", "")) if page.parent.name == "guides" else ():
            with contextlib.redirect_stdout(io.StringIO()):
                assert main(shlex.split(command)) == 0, command
    return results


def refresh(page):
    text = page.read_text(encoding="utf-8")
    for example, printed in reversed(run(page, draw=True)):
        if example["output"] is not None:
            lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
            text = text[: example.start("output")] + lines + text[example.end("output") :]
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
