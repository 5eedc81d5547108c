"""Run the Python examples of the README and the docs, and check the output that they quote."""

import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^(?P<skip><!-- not run -->\s*\n)?```python\n(?P<code>.*?)^```$", re.DOTALL | re.MULTILINE
)
QUOTE = re.compile(r"^```\n\n```text\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples(text):
    """Each block's code, padded so that a traceback gives its line on the page."""
    found = [match for match in BLOCK.finditer(text) if not match["skip"]]
    return ["\n" * text.count("\n", 0, match.start("code")) + match["code"] for match in found]


def test_examples_are_found_and_skipped():
    page = "```python\na\n```\n<!-- not run -->\n```python\nb\n```\n```text\nc\n```\n```python\nd\n```\n"
    assert examples(page) == ["\na\n", "\n" * 11 + "d\n"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}  # later blocks build on earlier ones
    try:
        for code in examples(page.read_text(encoding="utf-8")):
            exec(compile(code, page, "exec"), names)
    finally:
        pyplot.close("all")
    printed = " ".join(capsys.readouterr().out.split())
    quotes = [" ".join(text.split()) for text in QUOTE.findall(page.read_text(encoding="utf-8"))]
    assert [text for text in quotes if text not in printed] == []
