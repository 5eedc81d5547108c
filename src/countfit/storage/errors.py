"""The covariance of the estimates, and what gives contrasts their degrees of freedom, as fields."""

from countfit.inference.errors.covariance import Covariance, Errors
from countfit.model.fitted import FittedModel
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_array,
    read_number,
    read_text,
    read_texts,
    write_array,
    write_number,
)


def write_errors(errors: Errors) -> Fields:
    return {
        "method": errors.method,
        "robust": errors.is_robust,
        "default": errors.is_default,
        "scale": write_number(errors.scale),
        "clusters": list(errors.clusters),
        "time": errors.time,
        "estimates": [
            {
                "covariance": write_array(each.matrix),
                "df": write_number(each.df),
                "coefficient_df": optional(write_array, each.coefficient_df),
                "concentration": optional(write_array, each.concentration),
                "wobbles": list(map(write_array, each.wobbles)),
            }
            for each in errors.candidates
        ],
    }


def read_errors(fields: Fields, fitted: FittedModel) -> Errors:
    shape = fitted.covariance.shape
    candidates = [
        Covariance(
            read_array(each["covariance"], *shape),
            read_number(each["df"]),
            concentration=optional(read_array, each["concentration"], *shape),
            coefficient_df=optional(read_array, each["coefficient_df"], fitted.design.width),
            wobbles=[read_array(wobble, *shape) for wobble in each["wobbles"]],
        )
        for each in fields["estimates"]
    ]
    return Errors(
        fitted,
        candidates,
        read_text(fields["method"]),
        exactly(bool, fields["robust"]),
        read_number(fields["scale"]),
        clusters=tuple(read_texts(fields["clusters"])),
        time=optional(read_text, fields["time"]),
        is_default=exactly(bool, fields["default"]),
    )
