"""From the solver's working parameters to the coefficients that the user sees."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.model import Model
from countfit.engine.newton import DRIFT_STEP
from countfit.errors import CountfitError
from countfit.families import DispersedFamily, Likelihood
from countfit.inference.fitted import Fitted
from countfit.phrases import quote


class Coefficients(NamedTuple):
    names: list[str]
    values: Array  # NaN if aliased or undetermined, infinite if separated
    transform: Array  # from the working parameters; a row of NaN where the value is not finite
    aliased: Array


def user_coefficients(model: Model, asked: Likelihood, fitted: Fitted, ridge: Array | None) -> Coefficients:
    layout = fitted.layout
    transform = np.zeros((model.width, layout.width + layout.has_group))
    names, limits, aliased = list[str](), np.zeros(model.width), np.zeros(model.width, dtype=bool)
    for part, span in model.spans.items():
        design, basis = model.designs[part], model.basis(part)
        names += [asked.prefix(part) + name for name in design.names]
        aliased[span] = basis.limits == 0
        aliased[span.start + basis.columns] = False
        if part in layout.spans:
            transform[span, layout.spans[part]], limits[span] = basis.transform, basis.limits
        else:  # the dispersion has gone to its Poisson limit in every row
            assert isinstance(asked.family, DispersedFamily)
            is_intercept = np.arange(design.width) < design.has_intercept
            limits[span] = np.where(is_intercept, asked.family.poisson_at, np.nan)
    if len(set(names)) < len(names):
        name = next(name for name, count in Counter(names).items() if count > 1)
        raise CountfitError(f"Two coefficients would be called {quote(name)}. Rename the column or level.")
    if ridge is not None:
        moves = transform @ ridge[: transform.shape[1]]
        limits = np.where((limits == 0) & (abs(moves) > DRIFT_STEP), np.copysign(np.inf, moves), limits)
    transform[aliased | (limits != 0)] = np.nan
    values = np.where(limits == 0, transform @ fitted.parameters[: transform.shape[1]], limits)
    return Coefficients(names, values, transform, aliased)
