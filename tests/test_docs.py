"""The examples of the README and the manual run, and print what the pages show."""

import pytest
from pages import PAGES, ROOT, examples, refresh, run

PAGE = """```python
print(1 + 1)
```

```text
3
```
<!-- not run -->
```python
b
```

```python
print("not shown")
```
"""


def test_examples_are_found_and_their_output_rewritten(tmp_path):
    assert [example["output"] for example in examples(PAGE)] == ["3\n", None]
    page = tmp_path / "page.md"
    page.write_text(PAGE)
    refresh(page)
    assert page.read_text() == PAGE.replace("3", "2")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs(page):
    for example, printed in run(page):
        if example["output"] is not None:
            assert printed.split() == example["output"].split(), (
                "If this change is meant, run `make examples`."
            )
