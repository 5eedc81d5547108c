"""What the user asked to model: the formulas, and the columns that play other roles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from countfit.data.lazy import cached_property
from countfit.design.formula import Formula, columns_in, crossing
from countfit.design.smooth_terms import SmoothTerm
from countfit.design.syntax import Call, Chain, Name, Node, is_call, title, unwrapped
from countfit.errors import CountfitError

MEAN, DISPERSION, ZERO = "mean", "dispersion", "zero"


@dataclass(frozen=True)
class Support:
    """The values that a response may take."""

    lowest: float = 0.0
    whole: bool = True
    binary: bool = False
    has_trials: bool = False  # it is a count out of a total, which each row carries


@dataclass(frozen=True, eq=False)
class Spec:
    formulas: Mapping[str, Formula]  # by part: always MEAN, perhaps DISPERSION and ZERO
    support: Support
    log_link: bool = True
    exposure: str | None = None
    weights: str | None = None
    frequency: str | None = None
    clusters: tuple[Node, ...] = ()
    time: str | None = None
    exposed_zeros: bool = False  # whether the exposure enters the zero part too
    relative_weights: bool = False  # whether weights are divided by their mean, so that their unit is lost

    @property
    def formula(self) -> Formula:
        return self.formulas[MEAN]

    @property
    def response(self) -> Node:
        """The counts. In cbind(cases, n - cases) they come first."""
        node = self.formula.response
        assert node is not None
        return node.arguments[0] if isinstance(node, Call) and has_trials(self.formula) else node

    @cached_property
    def trials(self) -> Node | None:
        node = self.formula.response
        if not (isinstance(node, Call) and has_trials(self.formula)):
            return None
        cases, others = map(unwrapped, node.arguments)
        if isinstance(others, Chain) and others.rest == (("-", cases),) and columns_in([others.first]):
            return others.first  # so that new rows need only the total
        return Chain(Call("(", (cases,)), (("+", Call("(", (others,))),))

    @property
    def response_name(self) -> str:
        return title(self.response)

    def _logged_column(self, node: Node) -> str | None:
        is_log = isinstance(node, Call) and node.function == "log" and not node.options
        if self.log_link and isinstance(node, Call) and is_log and len(node.arguments) == 1:
            return node.arguments[0].name if isinstance(node.arguments[0], Name) else None
        return None

    @cached_property
    def exposures(self) -> list[str]:
        """The columns that multiply the mean. Under a log link, offset(log(t)) is one."""
        names = [self.exposure, *map(self._logged_column, self.formula.offsets)]
        return [name for name in names if name is not None]

    @cached_property
    def offsets(self) -> list[Node]:
        """The offsets that are not exposures."""
        return [node for node in self.formula.offsets if self._logged_column(node) is None]

    @cached_property
    def side_offsets(self) -> list[Node]:
        """Those of the other parts."""
        return [node for part, formula in self.formulas.items() if part != MEAN for node in formula.offsets]

    @cached_property
    def offset_columns(self) -> list[str]:
        """The columns behind the exposure and every part's offsets."""
        nodes = (node for formula in self.formulas.values() for node in formula.offsets)
        return list(dict.fromkeys([*self.exposures, *columns_in(nodes)]))

    @property
    def has_rate(self) -> bool:
        """Whether an exposure or an offset multiplies the mean."""
        return self.log_link and bool(self.exposures or self.offsets)

    def is_per_unit(self, scale: str) -> bool:
        """Whether this scale divides the mean by `Block.exposure`, which may be a number of trials."""
        return scale in ("response", "rate") if self.trials else scale == "rate" and self.has_rate

    @property
    def exposure_name(self) -> str:
        """What a rate is per."""
        others = (
            node.arguments[0].label
            if isinstance(node, Call) and node.function == "log"
            else f"exp({node.label})"
            for node in self.offsets
        )
        return " times ".join([*self.exposures, *others])

    def without_offsets(self, columns: Collection[str]) -> "Spec":
        """Less any exposure or offset that uses these columns."""

        def kept(formula: Formula) -> Formula:
            offsets = (node for node in formula.offsets if set(columns).isdisjoint(columns_in([node])))
            return replace(formula, offsets=tuple(offsets))

        formulas = {part: kept(formula) for part, formula in self.formulas.items()}
        return replace(self, formulas=formulas, exposure=None if self.exposure in columns else self.exposure)

    @cached_property
    def variables(self) -> dict[str, Node]:
        return {
            name: node for formula in self.formulas.values() for name, node in formula.all_variables.items()
        }

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        return [term for formula in self.formulas.values() for term in formula.smooths]

    @cached_property
    def plain_variables(self) -> dict[str, Node]:
        """All but the bases of smooths."""
        return {name: node for name, node in self.variables.items() if not is_call(node, "smooth")}

    @cached_property
    def groupings(self) -> dict[str, Node]:
        """Absorbed factors, those of random terms, and the clusters with their intersections."""
        nodes = [node for formula in self.formulas.values() for node in formula.groupings]
        nodes += [crossing(some) for some in subsets(self.clusters)]
        return {title(node): node for node in nodes}

    @cached_property
    def predictor_columns(self) -> list[str]:
        return list(dict.fromkeys(name for f in self.formulas.values() for name in f.predictor_columns))

    @cached_property
    def prediction_columns(self) -> list[str]:
        """What new data must hold, apart from the groups of random terms."""
        absorbed = columns_in(self.formula.absorbed)
        return list(dict.fromkeys([*self.predictor_columns, *self.offset_columns, *absorbed]))

    @cached_property
    def group_columns(self) -> list[str]:
        """The columns that define the groups of random terms. New data may leave them out."""
        return columns_in(term.grouping for formula in self.formulas.values() for term in formula.random)

    @cached_property
    def columns(self) -> list[str]:
        roles = [name for name in (self.weights, self.frequency, self.time) if name is not None]
        roles += columns_in(self.clusters)
        names = [*columns_in([self.formula.response]), *self.prediction_columns, *self.group_columns]
        return list(dict.fromkeys([*names, *roles]))


def subsets(nodes: Sequence[Node]) -> list[tuple[Node, ...]]:
    return [some for size in range(len(nodes)) for some in combinations(nodes, size + 1)]


def has_trials(formula: Formula) -> bool:
    node = formula.response
    if not (isinstance(node, Call) and node.function == "cbind"):
        return False
    if len(node.arguments) != 2 or node.options:
        raise CountfitError("cbind() takes the successes and the failures, as in cbind(cases, n - cases).")
    return True
