"""The "estimate" section: the parameters, their information, and statistics that need the data."""

from contextlib import suppress

import numpy as np

from countfit.design.model import Model
from countfit.engine.layout import Layout
from countfit.engine.linear import Information
from countfit.errors import CountfitError
from countfit.inference.effect_variance import EffectVariance
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted, Intercepts
from countfit.storage.families import read_family, read_likelihood, write_family, write_likelihood
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_array,
    read_count,
    read_number,
    read_positions,
    write_array,
    write_number,
)

# Each field, and the cached property of `Estimate` that it fills.
STATISTICS = {
    "loglik": "loglik",
    "deviance": "deviance",
    "pearson": "pearson",
    "cautious_scale": "cautious_scale",
    "null_deviance": "null_deviance",
    "null_loglik": "null_loglik",
}


def write_estimate(estimate: Estimate) -> Fields:
    fitted, statistics = estimate.fitted, dict.fromkeys(STATISTICS)
    for field, name in STATISTICS.items():
        with suppress(CountfitError):  # a null model that cannot be fitted must not prevent saving
            statistics[field] = write_number(getattr(estimate, name))
    return {
        "asked": write_likelihood(estimate.asked),
        "family": write_family(estimate.family),
        "likelihood": write_likelihood(fitted.likelihood),
        "is_glm": bool(fitted.is_glm),
        "maximum": write_number(estimate.maximum),
        "iterations": int(estimate.iterations),
        "absorbed_parameters": int(estimate.absorbed_count),
        "statistics": statistics,
        "edge": None if fitted.edge is None else list(map(write_number, fitted.edge)),
        "ridge": optional(write_array, estimate.ridge),
        "parameters": write_array(fitted.parameters),
        "information": write_array(estimate.information.matrix),
        "effect_variance": optional(_write_effect_variance, fitted.effect_variance),
        "effect_slack": optional(write_array, estimate.effect_slack),
        "random_intercepts": optional(_write_intercepts, fitted.intercepts),
    }


def read_estimate(fields: Fields, model: Model) -> Estimate:
    likelihood, edge = read_likelihood(fields["likelihood"]), fields["edge"]
    layout = Layout.of(likelihood.parts, model, model.groups is not None)
    size = layout.width + layout.has_group
    fitted = Fitted(
        likelihood,
        layout,
        read_array(fields["parameters"], layout.size),
        exactly(bool, fields["is_glm"]),
        _read_effect_variance(fields["effect_variance"], layout.effect_count) if model.absorbed else None,
        _read_intercepts(fields["random_intercepts"], len(model.groups), size) if model.groups else None,
        None if edge is None else (read_number(edge[0]), read_number(edge[1])),
    )
    estimate = Estimate(
        model,
        fitted,
        read_likelihood(fields["asked"]),
        read_family(fields["family"]),
        read_number(fields["maximum"]),
        Information(read_array(fields["information"], size, size)),
        read_count(fields["iterations"]),
        optional(read_array, fields["ridge"], None),
    )
    estimate.absorbed_count = read_count(fields["absorbed_parameters"])
    estimate.effect_slack = optional(read_array, fields["effect_slack"], layout.effect_count)
    for field, name in STATISTICS.items():
        if fields["statistics"][field] is not None:
            setattr(estimate, name, read_number(fields["statistics"][field]))
    return estimate


def _write_effect_variance(variance: EffectVariance) -> Fields:
    return {
        "diagonal": write_array(variance.inverse),
        "main": {"start": int(variance.main[0]), "levels": len(variance.main)},
        "rest": variance.rest.tolist(),
        "loadings": optional(write_array, variance.loadings),
    }


def _read_effect_variance(fields: Fields, count: int) -> EffectVariance:
    start, levels = read_count(fields["main"]["start"]), read_count(fields["main"]["levels"])
    return EffectVariance(
        read_array(fields["diagonal"], count),
        np.arange(count)[start : start + levels],
        read_positions(fields["rest"], count),
        optional(read_array, fields["loadings"], count, None),
    )


def _write_intercepts(intercepts: Intercepts) -> Fields:
    return {
        "values": write_array(intercepts.values),
        "variances": write_array(intercepts.variances),
        "slopes": write_array(intercepts.slopes),
    }


def _read_intercepts(fields: Fields, groups: int, size: int) -> Intercepts:
    return Intercepts(
        read_array(fields["values"], groups + 1),
        read_array(fields["variances"], groups + 1),
        read_array(fields["slopes"], groups + 1, size),
    )
