"""`table`: models side by side, for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from countfit.api.comparison import model_names, require_fits
from countfit.api.result import Fit
from countfit.arguments import require_choice, require_count, require_level
from countfit.data.files.output import atomic_path
from countfit.errors import CountfitError
from countfit.phrases import quote
from countfit.present.document import Document, Shown
from countfit.present.labels import labels_of
from countfit.present.paper.cells import TableLayout
from countfit.present.paper.estimates import Model, Style, paper_layout
from countfit.present.paper.latex import as_latex
from countfit.present.paper.markup import as_document, as_html, as_markdown, as_page
from countfit.present.paper.office import write_excel, write_word

MOST_DIGITS = 10


class PaperTable(Shown):
    """What `countfit.table` returns. Print it, or save it."""

    def __init__(self, layout: TableLayout) -> None:
        self._layout = layout

    def frame(self) -> pd.DataFrame:
        """The cells, as text."""
        header, rows = self._layout.header, self._layout.rows
        return pd.DataFrame([row.cells[1:] for row in rows], [row.cells[0] for row in rows], header[1:])

    def latex(self) -> str:
        """For `\\input`. Its first line names the packages that it needs: booktabs, and at times one more."""
        return as_latex(self._layout)

    def markdown(self) -> str:
        """A pipe table, as GitHub, Quarto and Pandoc read it."""
        return as_markdown(self._layout)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the table in the format that the file's name ends in.

        Parameters
        ----------
        path : str or path
            Ending in .tex, .md, .html, .docx or .xlsx.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"))
        >>> cf.table(m).save("table.docx").name
        'table.docx'
        """
        suffix = Path(path).suffix.lower()
        texts, documents = (
            {".tex": as_latex, ".md": as_markdown, ".html": as_page},
            {".docx": write_word, ".xlsx": write_excel},
        )
        if suffix not in texts | documents:
            raise CountfitError(
                f"Cannot write a table as {quote(suffix)}. Use .tex, .md, .html, .docx or .xlsx."
            )
        with atomic_path(path) as draft:
            if suffix in texts:
                draft.write_text(texts[suffix](self._layout), encoding="utf-8")
            else:
                documents[suffix](self._layout, draft)
        return Path(path)

    def document(self) -> Document:
        return as_document(self._layout)

    def _repr_html_(self) -> str:
        return as_html(self._layout)


def table(
    *fits: Fit,
    names: Sequence[str] | None = None,
    scale: str | None = None,
    uncertainty: str = "interval",
    stars: bool = False,
    level: float = 0.95,
    digits: int = 3,
    terms: str | Sequence[str] | None = None,
    labels: Mapping[str, Any] | None = None,
    caption: str = "",
) -> PaperTable:
    """A table of one or several models, which shows in a terminal or a notebook and saves for a paper.

    Below the estimates are each model's family, absorbed effects, random terms, clusters, number of
    observations and fit, and a note on how the intervals were found.

    Parameters
    ----------
    *fits : Fit
        Fitted or loaded models, in the order of the columns.
    names : list of str, optional
        The columns' headings. By default (1), (2) and so on.
    scale : {"ratio", "coefficient"}, optional
        By default ratios, if all the models have them.
    uncertainty : {"interval", "se"}
        What stands with each estimate.
    stars : bool
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    level : float
        The level of the intervals.
    digits : int
        Significant digits. Ratios near 1 get more.
    terms : str or list of str, optional
        Show only these terms or coefficients, in this order.
    labels : dict, optional
        Your own words, as in `countfit.fit`.
    caption : str
        The table's title.

    Returns
    -------
    PaperTable
        Its `save(path)` writes .tex, .md, .html, .docx or .xlsx.

    Examples
    --------
    >>> d = cf.datasets.load("warpbreaks")
    >>> fits = [cf.fit("breaks ~ wool", d, family=name) for name in ("poisson", "negbin")]
    >>> cf.table(*fits, stars=True).frame().loc["wool: B"].tolist()
    ['0.814***', '0.814']
    """
    require_fits(fits)
    require_choice("scale", scale, (None, "ratio", "coefficient"))
    require_choice("uncertainty", uncertainty, ("interval", "se"))
    if isinstance(names, str):
        names = [names]
    headings = (
        [f"({k + 1})" for k in range(len(fits))]
        if names is None
        else list(map(str, model_names(fits, names)))
    )
    is_ratio = scale == "ratio" or (scale is None and all(fit.family.link.ratio for fit in fits))
    style = Style(
        is_ratio,
        uncertainty == "interval",
        bool(stars),
        require_level(level),
        require_count("digits", digits, MOST_DIGITS),
    )
    # Models share their rows, and so the words for them.
    shared = {key: own for fit in reversed(fits) for key, own in fit.options.get("labels", {}).items()}
    models = [
        Model(heading, fit.analysis, labels_of(fit.analysis, labels, shared))
        for heading, fit in zip(headings, fits, strict=True)
    ]
    layout = paper_layout(models, style, [terms] if isinstance(terms, str) else terms, names is not None)
    return PaperTable(replace(layout, caption=str(caption)))
