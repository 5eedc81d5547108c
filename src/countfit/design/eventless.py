"""Absorbed levels whose counts are all zero. Their effects are minus infinity, so their rows are left out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.data.table import Table
from countfit.design.evaluate import grouping, numbers
from countfit.design.levels import Levels, Tally
from countfit.design.mask import Usable, over_columns, usable_rows
from countfit.design.spec import Spec
from countfit.design.syntax import title

REASON = "only zeros in their absorbed group"
# What a row with no event counts for, so that one sum tells unused levels from eventless ones.
NO_EVENT = 1e-15


def split_levels(spec: Spec, table: Table) -> tuple[dict[str, Levels], dict[str, Levels]]:
    """For each absorbed factor that has both: its levels with events, and those without."""
    eventful, eventless = {}, {}
    for name, tally in table.sum(partial(_events, spec)).items() if spec.formula.absorbed else ():
        if ((tally.counts > 0) & (tally.counts < 1)).any() and tally.counts.max() >= 1:
            has_events = tally.counts >= 1
            eventful[name] = Levels.merge(name, [replace(tally, counts=1.0 * has_events)])
            eventless[name] = Levels.merge(
                name, [replace(tally, counts=1.0 * (tally.counts > 0) - has_events)]
            )
    return eventful, eventless


def _events(spec: Spec, whole: Frame) -> dict[str, Tally]:
    frame = usable_rows(spec, whole)[0]
    if not len(frame):
        return {}
    counted, factors = np.maximum(numbers(spec.response, frame, {}) != 0, NO_EVENT), _groupings(spec, whole)
    return tally_each({name: factors[name] for name in map(title, spec.formula.absorbed)}, counted, frame)


def tally_each(factors: Mapping[str, Factor], counts: Array | None, frame: Frame) -> dict[str, Tally]:
    tallies = over_columns(lambda name: Tally.of(factors[name], counts, name), [*factors], frame)
    return dict(zip(factors, tallies, strict=True))


def _groupings(spec: Spec, whole: Frame) -> dict[str, Factor]:
    if (spec, "groupings") not in whole.store.memo:
        frame = usable_rows(spec, whole)[0]
        factors = over_columns(partial(grouping, frame=frame), [*spec.groupings.values()], frame)
        whole.store.memo[spec, "groupings"] = dict(zip(spec.groupings, factors, strict=True))
    return whole.store.memo[spec, "groupings"]


def fitted_rows(
    spec: Spec, eventful: Mapping[str, Levels], whole: Frame
) -> tuple[Frame, Usable, dict[str, Factor]]:
    """The usable rows less those of eventless levels, with their groupings."""
    frame, usable = usable_rows(spec, whole)
    factors = _groupings(spec, whole) if len(frame) else {}
    if not (eventful and factors):
        return frame, usable, factors
    if (spec, REASON) not in whole.store.memo:
        kept = np.flatnonzero(
            np.all([own.places(factors[name]) >= 0 for name, own in eventful.items()], axis=0)
        )
        dropped = usable.dropped | {REASON: len(frame) - len(kept)}
        usable = replace(usable, rows=frame.take(kept).rows, dropped=dropped)
        whole.store.memo[spec, REASON] = usable, {name: factor[kept] for name, factor in factors.items()}
    usable, factors = whole.store.memo[spec, REASON]
    return Frame(whole.store, usable.rows), usable, factors


def forget_groupings(spec: Spec, whole: Frame) -> None:
    """Once blocks hold them."""
    for key in ("groupings", REASON):
        whole.store.memo.pop((spec, key), None)
