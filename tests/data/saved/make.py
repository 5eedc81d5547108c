"""Write the saved models of format 1, and the numbers that they gave when they were written.

Run it with release 0.1.0 (commit 3759870) installed, from tests/. Files that exist are kept.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from samples import counts
from test_storage import original

import countfit as cf

HERE = Path(__file__).parent
DATA = counts(240, 3).assign(n=lambda d: 1 + d.index % 3, h=lambda d: d.index % 4)
EVEN = DATA.assign(y=np.tile([2, 3, 2, 4], 60), site=DATA.index // 8)
SPARSE = DATA.assign(y=DATA.y * (DATA.site != 3) * (DATA.f != "c"))
RIDGE = pd.DataFrame({"y": [1] * 30 + [2, 2, 2, 3, 5, 9, 40, 300], "x": np.tile([0.0, 1.0], 19)})
MIXED = "y ~ x + f + (1 | site)"
MODELS = {
    "bs": (DATA, "y ~ bs(x, df = 5) + ns(z, 3):f", {"exposure": "t"}),
    "cut": (DATA, "y ~ cut(z, c(-1, 0, 0.5, 2)) + cut(x, c(-9, 0, 9), right = FALSE)", {}),
    "cut_wide": (DATA.assign(z=DATA.z * 123456.7), "y ~ cut(z, c(-200000, 1234.5678, 300000))", {}),
    "as_numeric": (DATA.assign(h=DATA.h * 10), "y ~ as.numeric(factor(h)) + round(z, 1)", {}),
    "frequency_counts": (DATA, "y ~ x + f", {"frequency": "n", "family": "negbin"}),
    "weights": (DATA, "y ~ x + f", {"weights": "w"}),
    "ridge": (RIDGE, "y ~ x", {"family": "negbin", "truncated": True}),
    "hurdle_exposure": (DATA, "y ~ x + f", {"exposure": "t", "hurdle": "~ z"}),
    "hurdle_offset": (DATA, "y ~ x + offset(log(t))", {"family": "poisson", "hurdle": "~ f"}),
    "inflated_exposure": (DATA, "y ~ x", {"exposure": "t", "inflation": "~ z", "family": "negbin"}),
    "random_auto": (DATA, MIXED, {"exposure": "t"}),
    "random_robust": (DATA, MIXED, {"family": "poisson", "se": "hc0"}),
    "random_inflated": (DATA, MIXED, {"family": "negbin", "inflation": "~ z"}),
    "random_hurdle": (DATA, MIXED, {"family": "poisson", "hurdle": "~ z", "exposure": "t"}),
    "random_dispersion": (DATA, MIXED, {"family": "negbin1", "dispersion": "~ z"}),
    "random_binomial": (DATA, "I(y > 2) ~ x + (1 | site)", {"family": "binomial"}),
    "random_weights": (DATA, MIXED, {"weights": "w"}),
    "random_pairs": (DATA, "y ~ x + (1 | site:f)", {"family": "poisson"}),
    "random_no_variation": (EVEN, "y ~ x + (1 | site)", {"family": "poisson"}),
    "random_separated": (SPARSE, MIXED, {"family": "poisson"}),
    "absorbed_two": (DATA, "y ~ x + z | site + f", {"exposure": "t"}),
    "absorbed_three": (DATA, "y ~ x | site + f + h", {"family": "negbin"}),
    "absorbed_eventless": (SPARSE, "y ~ x + f | site", {}),
}


def numbers(m, new):
    found = {"coef": m.coef, "se": m.se, "intervals": m.coefficients()[["lower", "upper"]]}
    found["predictions"], found["link"] = m.predictions(new), m.predictions(new, "link")
    if m.family.is_count:
        found["probabilities"] = m.probabilities(new, range(4))
    if not np.isnan(m.group_sd):
        found["average"], found["intercepts"] = m.predictions(new, groups="average"), m.random_intercepts()
        found["variation"] = m.group_variation()
    if m.absorbed_levels:
        found["absorbed"] = pd.concat(m.absorbed_effects())
    found = {name: np.asarray(table).tolist() for name, table in found.items()}
    figures = ("nobs", "df_resid", "loglik", "aic", "bic", "deviance", "dispersion", "group_sd")
    return found | {"figures": {name: float(getattr(m, name)) for name in figures}}


for name, (data, formula, options) in MODELS.items():
    if not (HERE / f"{name}.json").exists():
        cf.fit(formula, data, **options).save(HERE / f"{name}.json")

with open(HERE / "numbers.jsonl", "w") as file:
    for path in sorted(HERE.glob("*.json")):
        data, m = MODELS[path.stem][0] if path.stem in MODELS else original(path.stem)[1], cf.load(path)
        new = data[m.workings.estimate.model.spec.columns].iloc[:: len(data) // 8 + 1]
        print(json.dumps({"name": path.stem, "new": new.to_dict("list"), **numbers(m, new)}), file=file)
