"""What the user asked to model: the formulas, and the columns that play other roles."""

from collections.abc import Mapping
from dataclasses import dataclass

from countfit.data.lazy import cached_property
from countfit.design.formula import Formula, columns_in
from countfit.design.syntax import Call, Name, Node, title

MEAN, DISPERSION, ZERO = "mean", "dispersion", "zero"


@dataclass(frozen=True)
class Support:
    """The values that a response may take."""

    lowest: float = 0.0
    whole: bool = True
    binary: bool = False


@dataclass(frozen=True, eq=False)
class Spec:
    formulas: Mapping[str, Formula]  # by part: always MEAN, perhaps DISPERSION and ZERO
    support: Support
    log_link: bool = True
    exposure: str | None = None
    weights: str | None = None
    frequency: str | None = None
    cluster: str | None = None

    @property
    def formula(self) -> Formula:
        return self.formulas[MEAN]

    @property
    def response(self) -> Node:
        assert self.formula.response is not None
        return self.formula.response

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
    def variables(self) -> dict[str, Node]:
        return {name: node for formula in self.formulas.values() for name, node in formula.variables.items()}

    @cached_property
    def groupings(self) -> dict[str, Node]:
        """Absorbed factors, those of random terms, and the cluster."""
        nodes = [*self.formula.groupings, *([] if self.cluster is None else [Name(self.cluster)])]
        return {title(node): node for node in nodes}

    @cached_property
    def predictor_columns(self) -> list[str]:
        return list(dict.fromkeys(name for f in self.formulas.values() for name in f.predictor_columns))

    @cached_property
    def prediction_columns(self) -> list[str]:
        """What new data must hold, apart from the groups of random terms."""
        others = columns_in([*self.offsets, *self.formula.absorbed])
        return list(dict.fromkeys([*self.predictor_columns, *self.exposures, *others]))

    @cached_property
    def group_columns(self) -> list[str]:
        """The columns that define the groups of random terms. New data may leave them out."""
        return columns_in(term.grouping for formula in self.formulas.values() for term in formula.random)

    @cached_property
    def columns(self) -> list[str]:
        roles = [name for name in (self.weights, self.frequency, self.cluster) if name is not None]
        names = [*columns_in([self.response]), *self.prediction_columns, *self.group_columns]
        return list(dict.fromkeys([*names, *roles]))
