"""How each package fits a workload, in its fastest ordinary way and at its default tolerance.

A Python entry takes a workload and returns the function to time, which gives estimates and standard errors
by term. Imports, and conversion to the package's own kind of data frame, stay outside the timing.
"""

from functools import partial
from importlib import import_module

import numpy as np


def countfit(w):
    import countfit as cf

    formula = w.formula

    def fit():
        m = cf.fit(formula, w.data, **w.options)
        return m.coef, m.se

    return fit


def statsmodels(w):
    import statsmodels.api as sm

    extra = {"exposure": w.data[w.options["exposure"]]} if "exposure" in w.options else {}
    model, method = sm.Poisson, "newton"
    if "inflation" in w.options:
        model, method = sm.ZeroInflatedNegativeBinomialP, "bfgs"
        extra["exog_infl"] = sm.add_constant(w.data[w.options["inflation"].strip("~ ")])
    elif w.options["family"] == "negbin":
        model, method = sm.NegativeBinomial, "bfgs"

    def fit():
        # The default of 35 iterations stops BFGS short of the optimum.
        m = model.from_formula(w.formula, w.data, **extra).fit(method=method, maxiter=1000, disp=0)
        return m.params, m.bse

    return fit


def statsmodels_glm(w):
    import statsmodels.api as sm

    exposure = w.data.get(w.options.get("exposure"))

    def fit():
        m = sm.GLM.from_formula(w.formula, w.data, family=sm.families.Poisson(), exposure=exposure).fit()
        return m.params, m.bse

    return fit


def scikit_learn(w):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import PoissonRegressor
    from sklearn.preprocessing import OneHotEncoder

    x, y, exposure = w.data[w.numeric + w.factors], w.data["y"], w.data.get(w.options.get("exposure"))
    encoder = make_column_transformer(("passthrough", w.numeric), (OneHotEncoder(drop="first"), w.factors))

    def fit():
        m = PoissonRegressor(alpha=0, solver="newton-cholesky")
        rate = y if exposure is None else y / exposure
        m.fit(encoder.fit_transform(x) if w.factors else x, rate, sample_weight=exposure)
        return dict(zip(w.numeric, m.coef_, strict=False)), None

    return fit


def glum(w):
    from glum import GeneralizedLinearRegressor

    x, y, exposure = w.data[w.numeric + w.factors], w.data["y"], w.data.get(w.options.get("exposure"))

    def fit():
        offset = None if exposure is None else np.log(exposure.to_numpy())
        m = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True).fit(x, y, offset=offset)
        se = m.std_errors(x, y, offset=offset, dispersion=1.0, robust=False, expected_information=True)
        se *= np.sqrt(1 - len(se) / len(y))  # glum always corrects for degrees of freedom
        return [dict(zip(m.feature_names_, values, strict=True)) for values in (m.coef_, se[1:])]

    return fit


def rustystats(w):
    import polars as pl
    import rustystats as rs

    data = pl.from_pandas(w.data)
    terms = {x: {"type": "linear"} for x in w.numeric} | {f: {"type": "categorical"} for f in w.factors}
    negbin = w.options["family"] == "negbin"
    family = {"family": "negbinomial", "theta": "estimate"} if negbin else {"family": "poisson"}

    def fit():
        m = rs.glm_dict("y", terms, data, exposure=w.options.get("exposure"), **family).fit()
        return [dict(zip(m.feature_names, values, strict=True)) for values in (m.params, m.bse())]

    return fit


def fepois(package, w):
    """fereg and pyfixest share an interface."""
    module = import_module(package)
    options = {"vcov": {"CRV1": w.options["cluster"]}, "ssc": module.ssc(k_adj=False)}

    def fit():
        m = module.fepois(w.formula, w.data, copy_data=False, store_data=False, lean=True, **options)
        return m.coef(), m.se()

    return fit


def glmm(w):
    import glmm

    def fit():
        m = glmm.fit(w.data, w.formula, family="negativebinomial")
        return [dict(zip(m.names, values, strict=True)) for values in (m.beta, m.se)]

    return fit


def gpboost(w):
    from gpboost import GPModel

    x = np.column_stack([w.data[w.numeric], np.ones(len(w.data))])
    groups = np.column_stack([own.cat.codes for _, own in w.data.select_dtypes("category").items()])

    def fit():
        m = GPModel(group_data=groups, likelihood="negative_binomial")
        m.fit(y=w.data["y"].to_numpy(float), X=x)
        return [dict(zip(w.numeric, line, strict=False)) for line in np.asarray(m.get_coef(std_err=True))]

    return fit


# By name: the module that must be installed, and the entry.
PYTHON = {
    "countfit": ("countfit", countfit),
    "statsmodels": ("statsmodels", statsmodels),
    "statsmodels-glm": ("statsmodels", statsmodels_glm),
    "scikit-learn": ("sklearn", scikit_learn),
    "glum": ("glum", glum),
    "rustystats": ("rustystats", rustystats),
    "fereg": ("fereg", partial(fepois, "fereg")),
    "pyfixest": ("pyfixest", partial(fepois, "pyfixest")),
    "glmm": ("glmm", glmm),
    "gpboost": ("gpboost", gpboost),
}


# An R entry returns an expression for a table of estimates and errors, named by term, from `data`.


def fixest(w):
    function = "fenegbin" if w.options["family"] == "negbin" else "fepois"
    offset = f", offset = ~log({w.options['exposure']})" if "exposure" in w.options else ""
    vcov = f"~{w.options['cluster']}" if "cluster" in w.options else "'iid'"
    options = f"vcov = {vcov}, ssc = ssc(K.adj = FALSE), nthreads = cores{offset}"
    return f"coeftable({function}({w.formula}, data, {options}))"


def glmmtmb(w):
    family = {"negbin": "nbinom2", "compois": "compois"}[w.options["family"]]
    options = f"ziformula = {w.options.get('inflation', '~0')}, control = glmmTMBControl(parallel = cores)"
    return f"coef(summary(glmmTMB({w.formula}, data, {family}, {options})))$cond"


def pscl(w):
    formula = w.formula + w.options["inflation"].replace("~", " |")
    return f"coef(summary(zeroinfl({formula}, data, dist = 'negbin')))$count"


def mgcv(w):
    return f"summary(bam({w.formula}, family = nb(), data = data, discrete = TRUE, nthreads = cores))$p.table"


R = {"mgcv": mgcv, "fixest": fixest, "glmmTMB": glmmtmb, "pscl": pscl}
