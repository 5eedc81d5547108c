"""Rewrite the fields of format 1 as those of format 2. Only this file and the one for formulas know format 1.

It held the solver's working parameters, and the steps that led from the design's columns to the working ones.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Direction
from countfit.design.design import Design
from countfit.design.spec import MEAN
from countfit.linalg import Information
from countfit.model.part import FreeColumns
from countfit.storage.design import read_design
from countfit.storage.families import read_family, read_likelihood
from countfit.storage.fitted import write_direction
from countfit.storage.values import (
    Fields,
    optional,
    read_any_array,
    read_array,
    read_number,
    read_positions,
    write_array,
    write_numbers,
)
from countfit.storage.version_1_formulas import upgrade_formulas


@dataclass
class _Working:
    """One part's working columns, as the steps so far leave them."""

    transform: Array  # from working coefficients to those of the centred design
    shift: Array  # what each working coefficient adds to the absorbed effects
    columns: Array
    limits: Array
    separations: list[Fields] = field(default_factory=list)

    def take(self, step: Fields) -> None:
        width = len(self.columns)
        effects = optional(read_any_array, step.get("effects"))
        if step["step"] == "keep":
            kept = read_positions(step["columns"], width)
            lost = optional(read_positions, step["lost"], len(self.limits))
            self.transform = self.transform[:, kept]
            self.shift = self.shift[:, kept]
            self.columns = self.columns[kept]
            if lost is not None:
                self.limits[lost[self.limits[lost] == 0]] = np.nan
        elif step["step"] == "residualise":
            columns = read_positions(step["columns"], width)
            recipes = read_array(step["recipes"], width, None)
            self.transform[:, columns] = self.transform @ recipes
            self.shift[:, columns] = self.shift @ recipes + (0.0 if effects is None else effects)
        else:
            direction = read_array(step["direction"], width)
            effects = None if effects is None else effects + self.shift @ direction
            self.separations.append(
                write_direction(
                    Direction(self.transform @ direction, effects, read_number(step["tolerance"]))
                )
            )
            self.limits = np.where(
                self.limits == 0, read_array(step["limits"], len(self.limits)), self.limits
            )


def migrate(old: Fields) -> Fields:
    old = old | {
        "design": upgrade_formulas(old["design"]) | {"exposed_zeros": False, "indicators": [], "smooths": {}}
    }
    for key in ("asked", "likelihood"):
        old["estimate"][key]["zero_link"] = "logit"
    design, estimate = read_design(old["design"], len(old["results"]["coefficients"])), old["estimate"]
    parameters, count = read_array(estimate["parameters"], None), sum(map(len, design.absorbed))
    plateau, parts, start = optional(read_array, estimate["ridge"], None), {}, 0
    likelihood = read_likelihood(estimate["likelihood"])
    for name in dict.fromkeys([*likelihood.parts, *design.parts]):
        linear = design.linear(name)
        own = _Working(
            np.eye(linear.width),
            np.zeros((count, linear.width)),
            np.arange(linear.width),
            np.zeros(linear.width),
        )
        for step in old["design"]["steps"]:
            if step["part"] == name:
                own.take(step)
        if name not in likelihood.parts:  # a dispersion formula at its Poisson limit
            own.take({"step": "keep", "columns": [], "lost": list(range(linear.width))})
            own.limits[: linear.has_intercept] = read_likelihood(estimate["asked"]).family.poisson_at
        span, start = slice(start, start + len(own.columns)), start + len(own.columns)
        if plateau is not None and name in design.parts:
            moves = linear.uncentred(own.transform @ plateau[span])
            own.limits = np.where(
                (own.limits == 0) & (abs(moves) > 1e-3), np.copysign(np.inf, moves), own.limits
            )
        if name == MEAN:
            shift = own.shift
        free = FreeColumns.of(own.columns, own.transform)
        parts[name] = {
            "coefficients": write_numbers(linear.uncentred(own.transform @ parameters[span])),
            "limits": write_numbers(own.limits),
            "estimated": own.columns.tolist(),
            "replaced": free.replaced.tolist(),
            "replacements": write_array(free.recipes),
            "separations": own.separations,
            "aliasing": None,  # then an aliased coefficient counted as zero
            "lost": None,
        }
    information = read_array(estimate["information"], *[start + len(design.random)] * 2)
    fitted = {key: estimate[key] for key in ("asked", "family", "likelihood", "is_glm", "edge")} | {
        "has_plateau": plateau is not None,
        "has_certain_zeros": True,
        "penalty": None,
        "parts": parts,
        "covariance": write_array(Information(information).inverse),
        "latent": _latent(estimate, parameters[:start], parameters[start:], shift),
    }
    return {"design": old["design"], "fitted": fitted, "results": _results(old, design, fitted)}


def _latent(estimate: Fields, coefficients: Array, rest: Array, shift: Array) -> Fields:
    """`rest` follows the coefficients: a random intercept's deviation, or the absorbed effects."""
    if (intercepts := estimate["random_intercepts"]) is not None:
        # Their last line stood for groups that were not seen.
        values, variances, slopes = (
            read_any_array(intercepts[key])[:-1] for key in ("values", "variances", "slopes")
        )
        information = 1 / variances - 1 / rest**2 if rest[0] else variances
        covariance = {
            "levels": write_array(np.arange(len(values))[None] * 1.0),
            "information": write_array(information),
        }
        roots = [write_array(rest.reshape(1, 1))]
    else:
        slopes = np.pad(shift, ((0, 0), (0, len(coefficients) - shift.shape[1])))
        values, roots, variance = rest + slopes @ coefficients, [], estimate["effect_variance"]
        covariance = variance and {key: variance[key] for key in ("diagonal", "loadings")}
    arrays = {"effects": write_array(values), "slopes": write_array(slopes)}
    return {**arrays, "roots": roots, "slack": estimate["effect_slack"], "covariance": covariance}


def _results(old: Fields, design: Design, fitted: Fields) -> Fields:
    results, estimate = old["results"], old["estimate"]
    statistics, errors, group_sd = estimate["statistics"], results["errors"], results["group_sd"]
    scale = 1.0
    if errors["robust"]:
        scale = read_number(statistics["cautious_scale"]) * design.totals.mean_weight
    elif read_family(fitted["family"]).is_scaled and math.isfinite(df := read_number(errors["df"])):
        scale = read_number(statistics["pearson"]) / df
    own = errors | {"coefficient_df": None, "concentration": None, "wobbles": []}
    if group_sd is not None:
        columns = [
            {"name": name, "values": [group_sd[name]]}
            for name in ("estimate", "se", "statistic", "p", "lower", "upper")
        ]
        group_sd = {
            "key": "term",
            "rows": ["group_sd"],
            "columns": columns,
            "df": None,
            "notes": [],
            **group_sd,
        }
    return results | {
        "errors": errors
        | {"scale": scale, "default": False, "clusters": [], "time": None, "estimates": [own]},
        "group_variation": group_sd,
        "eventless_bound": None,
        "new_counts": None,
        "level_exposures": [],
        "term_tests": {},
        "variance_shares": {},
        "smooths": None,
        "smooth_extents": [],
        "sparse_shares": ["nan"] * design.width,
        "statistics": statistics | {"maximum": estimate["maximum"]},
        "counts": {
            "absorbed_count": estimate["absorbed_parameters"],
            "iterations": estimate["iterations"],
            "passes": results["passes"],
        },
    }
