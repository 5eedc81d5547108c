"""`show`: results as finished text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from countfit.present.document import Content, Document, Heading, Lines, Shown, notes_section
from countfit.present.frames import frame_contents


def show(*results: Any, notes: Sequence[str] = ()) -> Document:
    """Lay results out for reading, each data frame with the method and notes that pandas leaves out.

    Parameters
    ----------
    *results
        Data frames, results that print themselves such as a `Fit`, lines of text, or lists of lines.
    notes : list of str
        To list before the data frames' own.

    Returns
    -------
    str
        Text 80 columns wide, which a notebook shows as HTML.

    Examples
    --------
    >>> print(cf.show(cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).rate_table().iloc[1:, [0, 2]]))
    ... # doctest: +ELLIPSIS
          rows  observed
    wool
      A     27       838
      B     27       682
    ...
    """
    contents, notes = list[Content](), list(notes)
    for result in results:
        if isinstance(result, pd.DataFrame | pd.Series):
            contents += frame_contents(result.to_frame() if isinstance(result, pd.Series) else result)
            notes += result.attrs.get("notes", [])
        elif isinstance(result, Document | Shown):
            contents += (result if isinstance(result, Document) else result.document()).pieces
        else:
            contents.append(Lines(result) if isinstance(result, list | tuple) else Heading(str(result)))
    return Document([*contents, *notes_section(notes)])
