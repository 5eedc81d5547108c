"""Would a column that the model does not use help it: as a term, an exposure or a grouping?"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_factor
from countfit.design.coded import Coded
from countfit.design.syntax import Name, Node
from countfit.diagnostics.additions import Addition, combined_check, standardised
from countfit.diagnostics.check import LEVEL, Check, Depth, Score
from countfit.diagnostics.resemblance import crossed, is_nested
from countfit.diagnostics.score_tests import ScoreTester
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.series import is_called_time
from countfit.inference.step import Step, adding, using
from countfit.phrases import quote

FEW_LEVELS = 8  # more than this, and a column is tried as a grouping
FEWEST_GROUPS = 5  # for a higher grouping to be random
MOST_COLUMNS = 300
MOST_LEVELS_PER_ROW = 0.7  # with more, too few rows share a level
SEASONS = re.compile(r"(?:^|[\W_])(?:month|quarter|season|weekday|hour)s?(?:$|[\W_])", re.IGNORECASE)
MOST_SEASONS = 24  # levels of such a column that are still a factor, as they are no sample of groups
CAUTION = "Skip this if the column is derived from the response, or is a consequence of a predictor."


def unused_columns(analysis: Analysis) -> list[str]:
    source = analysis.request.source
    names = source.names if source and source.in_memory else []
    return [name for name in names if name not in analysis.design.spec.columns][:MOST_COLUMNS]


def check_omitted(tester: ScoreTester) -> Check:
    if not tester.analysis.rows.in_memory:
        step = Step("Check a sample in memory.")
        return Check.untested("Unused columns of a Dask table are not read.", step)
    levels: dict[str, Coded | None] = {}
    for name in unused_columns(tester.analysis):
        with suppress(CountfitError):  # a column of lists or the like cannot be a predictor
            if _could_be_predictor(tester, name):
                levels[name] = levels_of(tester, name)
    groupings = {name: groups for name, groups in levels.items() if groups and groups.size > FEW_LEVELS}
    scores = _resemblances(tester, groupings)
    additions = [
        addition
        for name, groups in levels.items()
        for addition in _additions(tester, name, groups, scores.get(name))
    ]
    return combined_check(tester.analysis, additions, "unused column", "missing term, exposure or grouping")


def levels_of(tester: ScoreTester, name: str) -> Coded | None:
    """The column as a grouping, unless it has fractions or too few rows to a level."""
    column = tester.block.frame[name]
    if not isinstance(column, Factor) and (np.nan_to_num(column, posinf=0.5, neginf=0.5) % 1).any():
        return None
    levels, codes = np.unique(as_factor(column).codes, return_inverse=True)
    return Coded(codes, len(levels)) if 1 < len(levels) <= MOST_LEVELS_PER_ROW * len(codes) else None


def _missing(column: Array | Factor) -> Array:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)


def _could_be_predictor(tester: ScoreTester, name: str) -> bool:
    column, is_zero = tester.block.frame[name], tester.block.y.values == 0
    if _missing(column).mean() > 0.5:
        return False
    if isinstance(column, Factor):
        return True
    is_from_response = is_zero.any() and ((column == 0) == is_zero).all()  # such as a rate
    is_row_number = _numbers_rows(column) and not is_called_time(name)  # the serial check covers those
    return not (is_from_response or is_row_number or np.isinf(column).any())


def _resemblances(tester: ScoreTester, groupings: Mapping[str, Coded]) -> dict[str, Score]:
    """Sites whose rows are alike make their region's alike too, so a region is tested across its sites."""
    scores, alike = {}, list(_random_groupings(tester).values())
    for name, groups in sorted(groupings.items(), key=lambda item: -item[1].size):
        inner = _nested_in(groups, alike)
        scores[name] = tester.resemblance.test(groups, min(inner, key=lambda own: own.size, default=None))
        if scores[name].p < LEVEL:
            alike.append(groups)
    return scores


def _random_groupings(tester: ScoreTester) -> dict[Node, Coded]:
    return {term.grouping: tester.block.groups[term.levels.name] for term in tester.sample.design.random}


def _nested_in(outer: Coded, groupings: Iterable[Coded]) -> list[Coded]:
    return [groups for groups in groupings if groups.size > outer.size and is_nested(groups, outer)]


def _additions(
    tester: ScoreTester, name: str, groups: Coded | None, resemblance: Score | None
) -> list[Addition]:
    column = tester.block.frame[name]
    found = [] if groups is None else list(_as_levels(tester, name, groups, resemblance))
    if not isinstance(column, Factor):
        # Groups that differ also differ a little with their identifiers, which is no trend.
        differ = groups if found and found[0].score.p < LEVEL and groups and groups.size > 2 else None
        found += _as_numbers(tester, name, column.astype(float), differ)
    dropped = " Rows where it is missing would be dropped." if _missing(column).any() else ""
    return [each._replace(caution=(each.caution + dropped).strip()) for each in found]


def _term(score: Score, name: str, term: str) -> Addition:
    finding = f"{quote(name)} explains some of what is left"
    return Addition(score, name, finding, [adding(term)], caution=CAUTION)


def _as_numbers(tester: ScoreTester, name: str, values: Array, groups: Coded | None) -> Iterator[Addition]:
    """`groups` are the column's levels if those differ. A trend must then hold with them as clusters."""
    label, spec = Name(name).label, tester.analysis.design.spec
    columns = {label: standardised(values)[None, :]}
    if values.min() > 0 and spec.log_link:
        columns[f"log({label})"] = (np.log(values) - np.log(values).mean())[None, :]
    for term, column in columns.items():
        addition = _term(score := tester.test(column), name, term)
        if score.p < LEVEL and groups is not None:
            if groups.size <= FEW_LEVELS:
                yield addition
                continue
            if not tester.test(column, groups).p < LEVEL / 2:
                continue
            addition = addition._replace(is_preferred=True)
        could_be_exposure = score.p < LEVEL and term != label and not _numbers_rows(values)
        if could_be_exposure and 0.6 < tester.coefficient(column) < 1.4:
            step = adding(f"offset({term})") if spec.exposure else using(exposure=name)
            finding = f"the counts grow in proportion to {quote(name)}"
            addition = Addition(
                score, name, finding, [step], is_preferred=True, caution=CAUTION, depth=Depth.DESIGN
            )
        yield addition


def _numbers_rows(values: Array) -> bool:
    """Whether they are consecutive numbers, one to a row."""
    return len(np.unique(values)) == len(values) and np.ptp(values) == len(values) - 1


def _as_levels(
    tester: ScoreTester, name: str, groups: Coded, resemblance: Score | None
) -> Iterator[Addition]:
    """`resemblance` is given for a column with many levels."""
    label, known = Name(name).label, _random_groupings(tester)
    is_factor, is_higher = isinstance(tester.block.frame[name], Factor), _nested_in(groups, known.values())
    as_factor_term = label if is_factor else f"factor({label})"
    if resemblance and groups.size <= MOST_SEASONS and SEASONS.search(name) and not is_higher:
        score, finding = tester.resemblance.test(groups), f"the counts have a pattern by {quote(name)}"
        yield Addition(score, name, finding, [adding(as_factor_term)], is_preferred=True)
    elif resemblance:
        yield _grouping(tester, resemblance, name, label)
    elif is_factor or groups.size > 2:
        score = tester.test(1.0 * (groups.codes == np.arange(1, groups.size)[:, None]))
        # As a factor it would take the place of any predictor that is constant within its levels.
        if score.rank < groups.size - 1 or (is_higher and groups.size >= FEWEST_GROUPS):
            yield _grouping(tester, score, name, label)
        else:
            yield _term(score, name, as_factor_term)
    for node, own in known.items():  # such as plots that are numbered from 1 in each site
        cells = crossed(groups, own)
        if max(groups.size, own.size) < cells.size <= MOST_LEVELS_PER_ROW * len(cells.codes):
            pair = f"{node.label}:{label}"
            yield _grouping(tester, tester.resemblance.test(cells), pair, pair, can_cluster=False)


def _grouping(tester: ScoreTester, score: Score, name: str, label: str, can_cluster: bool = True) -> Addition:
    analysis = tester.analysis
    steps = [adding(f"(1 | {label})")]
    if can_cluster:
        kept = () if analysis.design.random else errors_of(analysis).clusters
        steps.append(using(cluster=[*kept, name] if kept else name))
    finding = f"rows with the same {quote(name)} resemble each other"
    return Addition(score, name, finding, steps, depth=Depth.DESIGN)
