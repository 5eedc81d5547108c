"""The "fitted" section: the family, each part's coefficients, their covariance, and the latent effects."""

from countfit.data.lazy import Deferred
from countfit.design.block import Direction
from countfit.design.design import Design
from countfit.design.linear_predictor import LinearPredictor
from countfit.latent.absorbed_variance import EffectVariance
from countfit.latent.posterior import Posterior
from countfit.latent.random_covariance import RandomCovariance
from countfit.model.fitted import FittedModel
from countfit.model.part import FittedPart, FreeColumns
from countfit.storage.families import read_family, read_likelihood, write_family, write_likelihood
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_any_array,
    read_array,
    read_number,
    read_numbers,
    read_positions,
    write_array,
    write_number,
    write_numbers,
)


def write_fitted(fitted: FittedModel) -> Fields:
    return {
        "asked": write_likelihood(fitted.asked),
        "family": write_family(fitted.family),
        "likelihood": write_likelihood(fitted.likelihood),
        "is_glm": bool(fitted.is_glm),
        "edge": optional(write_numbers, fitted.edge),
        "has_plateau": fitted.has_plateau,
        "has_certain_zeros": fitted.has_certain_zeros,
        "parts": {name: _write_part(part) for name, part in sorted(fitted.parts.items())},
        "covariance": write_array(fitted.covariance),
        "penalty": write_array(fitted.penalty) if fitted.design.has_smooths else None,
        "latent": _write_posterior(fitted.posterior),
    }


def read_fitted(fields: Fields, design: Design) -> FittedModel:
    likelihood, count = read_likelihood(fields["likelihood"]), sum(term.size for term in design.latent)
    parts = {
        name: _read_part(fields["parts"][name], design.linear(name), count)
        for name in (*likelihood.parts, *design.parts)
    }
    size = sum(len(parts[name].free.kept) for name in likelihood.parts)
    size += sum(len(term.entries[0]) for term in design.random)
    edge = optional(read_numbers, fields["edge"])
    return FittedModel(
        design,
        read_likelihood(fields["asked"]),
        read_family(fields["family"]),
        likelihood,
        parts,
        _read_posterior(fields["latent"], design, count, size),
        read_array(fields["covariance"], size, size),
        0.0 if fields["penalty"] is None else read_array(fields["penalty"], size, size),
        exactly(bool, fields["is_glm"]),
        None if edge is None else (edge[0], edge[1]),
        exactly(bool, fields["has_plateau"]),
        exactly(bool, fields["has_certain_zeros"]),
    )


def _write_part(part: FittedPart) -> Fields:
    return {
        "coefficients": write_numbers(part.values),
        "limits": write_numbers(part.limits),
        "estimated": part.free.kept.tolist(),
        "replaced": part.free.replaced.tolist(),
        "replacements": write_array(part.free.recipes),
        "separations": list(map(write_direction, part.separations)),
        "aliasing": optional(write_direction, part.aliasing),
        "lost": optional(write_direction, part.lost),
    }


def _read_part(fields: Fields, linear: LinearPredictor, effect_count: int) -> FittedPart:
    width, kept = linear.width, read_positions(fields["estimated"], linear.width)
    replaced = read_positions(fields["replaced"], len(kept))
    return FittedPart(
        linear,
        read_numbers(fields["coefficients"]).reshape(width),
        read_numbers(fields["limits"]).reshape(width),
        FreeColumns(kept, replaced, read_array(fields["replacements"], width, len(replaced))),
        tuple(read_direction(each, width, effect_count) for each in fields["separations"]),
        optional(read_direction, fields["aliasing"], width, effect_count),
        optional(read_direction, fields["lost"], width, effect_count),
    )


def write_direction(direction: Direction) -> Fields:
    return {
        "coefficients": write_array(direction.coefficients),
        "effects": optional(write_array, direction.effects),
        "tolerance": write_number(direction.tolerance),
    }


def read_direction(fields: Fields, width: int, effect_count: int, *more: int) -> Direction:
    effects = optional(read_array, fields["effects"], effect_count, *more)
    return Direction(
        read_array(fields["coefficients"], width, *more), effects, read_number(fields["tolerance"])
    )


def _write_posterior(posterior: Posterior) -> Fields:
    covariance = posterior.covariance
    return {
        "effects": write_array(posterior.values),
        "slopes": write_array(posterior.slopes),
        "roots": list(map(write_array, posterior.roots)),
        "slack": write_array(posterior.slack()) if posterior.slack else None,
        "covariance": covariance
        and {name: optional(write_array, own) for name, own in covariance.numbers().items()},
    }


def _read_posterior(fields: Fields, design: Design, count: int, size: int) -> Posterior:
    pairs = zip(fields["roots"], design.random, strict=True)
    roots = [read_array(root, term.columns.width, term.columns.width) for root, term in pairs]
    covariance = None
    if design.latent:
        numbers: Fields = {name: optional(read_any_array, own) for name, own in fields["covariance"].items()}
        covariance = (RandomCovariance if roots else EffectVariance).from_numbers(
            design.latent, roots, **numbers
        )
    values, slopes = read_array(fields["effects"], count), read_array(fields["slopes"], count, size)
    slack = optional(Deferred.known, optional(read_array, fields["slack"], count))
    return Posterior(design.latent, values, slopes, covariance, roots, slack)
