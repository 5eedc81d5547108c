"""Read the `labels=` option: the user's own names and units for columns, levels and coefficients."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from countfit.data.columns import level_name
from countfit.errors import CountfitError
from countfit.phrases import quote, suggest

FORMS = "a name, a pair such as ('depth', 'km'), a dict of its levels' names, or a name and such a dict"


class Label(NamedTuple):
    name: str = ""
    unit: str = ""
    levels: Mapping[str, str] = {}


def read_labels(labels: Any) -> dict[str, Label]:
    if not isinstance(labels, Mapping):
        raise CountfitError(f"labels= takes a dict such as {{'spp': 'species'}}, not {quote(labels)}.")
    return {str(key): _read_label(key, value) for key, value in labels.items()}


def _read_label(key: object, value: Any) -> Label:
    match value:
        case str(name):
            return Label(name)
        case [str(name), str(unit)]:
            return Label(name, unit)
        case Mapping():
            return _read_label(key, ("", value))
        case [str(name), Mapping() as levels] if all(isinstance(each, str) for each in levels.values()):
            return Label(name, "", {level_name(level): text for level, text in levels.items()})
    raise CountfitError(f"The label for {quote(key)} must be {FORMS}, not {quote(value)}.")


def plain_labels(labels: Any) -> dict[str, Any]:
    """A copy in the types that JSON has, which reads as the original does."""
    return {
        key: [name, levels or unit] if levels or unit else name
        for key, (name, unit, levels) in read_labels(labels).items()
    }


def require_known_labels(keys: Collection[str], columns: Collection[str]) -> None:
    """One dict may serve several models, so a key need only name a column or be made from one."""
    for key in keys:
        is_term = re.search(r"[\[(:^]", key) and any(name in key for name in columns)
        if not (key in columns or is_term or key.endswith("Intercept")):
            raise CountfitError(f"labels= names {quote(key)}, which is not a column. {suggest(key, columns)}")
