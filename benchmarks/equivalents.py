"""Each public call, beside the code that does the same job in statsmodels or R.

All code sees `formula`, `data`, `csv` (the same table as a file) and `out` (a path to write to).
A call `on_fit` also sees `m`, a fresh Poisson fit made outside the timing.
"""

from dataclasses import dataclass, field

PYTHON_PEERS = {"statsmodels", "pandas", "sklearn"}  # they share a process


@dataclass(frozen=True)
class Call:
    """Code by package. Every package outside PYTHON_PEERS, but for countfit, is R's."""

    code: dict[str, str]
    setup: dict[str, str] = field(default_factory=dict)  # untimed, before each run; by side


def side(package):
    return package if package == "countfit" else "statsmodels" if package in PYTHON_PEERS else "R"


# Run once in each side's process.
START = {
    "countfit": (
        "import os; os.environ['MPLBACKEND'] = 'Agg'; import countfit as cf; from benchmarks import inputs; "
        "formula, csv, out = '{formula}', '{csv}', '{out}'; data = inputs.load('{name}', '{parquet}')"
    ),
    "statsmodels": (
        "import functools, numpy as np, pandas as pd, statsmodels.api as sm; "
        "formula, csv, out = '{formula}', '{csv}', '{out}'; data = pd.read_parquet('{parquet}'); "
        "glm = lambda f: sm.GLM.from_formula(f, data, family=sm.families.Poisson()); "
        "first = functools.cache(lambda: glm(formula).fit()); "
        "fit = lambda model, **kw: model.from_formula(formula, data, **kw).fit(maxiter=1000, disp=0)"
    ),
    "R": (
        "library(splines); formula <- {formula}; csv <- '{csv}'; out <- '{out}'; "
        "data <- read_table(csv, factors = FALSE); delayedAssign('m', glm({formula}, poisson, data)); "
        "extend <- function(text) as.formula(paste('{formula}', text)); "
        "tmb <- function(f, ...) vcov(glmmTMB(f, data, ..., control = glmmTMBControl(parallel = cores)))"
    ),
}
# countfit and statsmodels cache results on a fit, so each run needs a new one. R's fits cache nothing.
FRESH = {
    "countfit": "m = cf.fit(formula, data, family='poisson'); m.se",
    "statsmodels": "m = first().model.fit(start_params=first().params)",
    "R": "force(m)",
}


def fitting(options, formula="formula", **peers):
    return Call({"countfit": f"cf.fit({formula}, data, {options}).se", **peers})


def on_fit(code, setup=None, **peers):
    more = setup or {}
    return Call({"countfit": code, **peers}, {s: f"{FRESH[s]}; {more.get(s, '')}" for s in FRESH})


SMALLER = {
    "countfit": "small = cf.fit('y ~ plan', data, family='poisson'); small.se",
    "statsmodels": "small = glm('y ~ plan').fit()",
    "R": "if (!exists('small')) small <- glm(y ~ plan, poisson, data)",
}
MIXED = {"countfit": "m = cf.fit(formula + ' + (1 | site)', data, family='poisson')"}
SAVED = {"countfit": "m.save(out + '.json')", "statsmodels": "m.save(out)"}

CALLS = {
    "fit": fitting(
        "family='poisson'",
        statsmodels="fit(sm.Poisson).bse",
        fixest="se(fepois(formula, data, vcov = 'iid', nthreads = cores))",
    ),
    "fit-auto": Call({"countfit": "str(cf.fit(formula, data))"}),
    "fit-quasipoisson": fitting("family='quasipoisson'", statsmodels="glm(formula).fit(scale='X2').bse"),
    "fit-negbin": fitting(
        "family='negbin'",
        statsmodels="fit(sm.NegativeBinomial).bse",
        fixest="se(fenegbin(formula, data, vcov = 'iid', nthreads = cores))",
        MASS="vcov(glm.nb(formula, data))",
    ),
    "fit-negbin1": fitting(
        "family='negbin1'", statsmodels="fit(sm.NegativeBinomial, loglike_method='nb1').bse"
    ),
    "fit-genpois": fitting("family='genpois'", statsmodels="fit(sm.GeneralizedPoisson).bse"),
    "fit-compois": fitting("family='compois'", glmmTMB="tmb(formula, family = compois)"),
    "fit-dispersion": fitting(
        "family='negbin', dispersion='~ plan'", glmmTMB="tmb(formula, family = nbinom2, dispformula = ~plan)"
    ),
    "fit-inflated": fitting(
        "family='negbin', inflation='~ 1'",
        statsmodels="fit(sm.ZeroInflatedNegativeBinomialP).bse",
        pscl="vcov(zeroinfl(extend('| 1'), data, dist = 'negbin'))",
    ),
    "fit-hurdle": fitting(
        "family='negbin', hurdle='~ plan'", pscl="vcov(hurdle(extend('| plan'), data, dist = 'negbin'))"
    ),
    "fit-truncated": fitting(
        "family='negbin', truncated=True",
        formula="formula.replace('y', 'I(y + 1)', 1)",
        glmmTMB="tmb(update(formula, I(y + 1) ~ .), family = truncated_nbinom2)",
    ),
    "fit-binomial": fitting(
        "family='binomial'",
        formula="formula.replace('y', 'I(y > 2)', 1)",
        statsmodels="sm.Logit.from_formula(formula.replace('y', 'I(1 * (y > 2))', 1), data).fit(disp=0).bse",
        fixest="se(feglm(update(formula, I(y > 2) ~ .), data, binomial, vcov = 'iid', nthreads = cores))",
    ),
    "fit-gaussian": fitting(
        "family='gaussian'",
        statsmodels="sm.OLS.from_formula(formula, data).fit().bse",
        fixest="se(feols(formula, data, vcov = 'iid', nthreads = cores))",
    ),
    "fit-hc0": fitting(
        "family='poisson', se='hc0'",
        statsmodels="sm.Poisson.from_formula(formula, data).fit(cov_type='HC0', disp=0).bse",
        fixest="se(fepois(formula, data, vcov = 'hetero', nthreads = cores))",
    ),
    # statsmodels accepts "HC3" for a GLM, but computes HC0.
    "fit-hc3": fitting("family='poisson', se='hc3'", sandwich="vcovHC(glm(formula, poisson, data), 'HC3')"),
    "fit-cluster": fitting(
        "family='poisson', se='hc0', cluster='site'",
        fixest="se(fepois(formula, data, vcov = ~site, nthreads = cores))",
    ),
    "fit-absorbed": fitting(
        "family='poisson', se='hc0', cluster='site'",
        formula="formula + ' | site'",
        fixest="se(fepois(extend('| site'), data, vcov = ~site, nthreads = cores))",
    ),
    "fit-mixed": fitting(
        "family='negbin'",
        formula="formula + ' + (1 | site)'",
        glmmTMB="tmb(extend('+ (1 | site)'), family = nbinom2)",
    ),
    "print": on_fit("str(m)", statsmodels="str(m.summary())"),
    "summary": on_fit(
        "str(m.summary())", statsmodels="str(m.summary())", stats="capture.output(print(summary(m)))"
    ),
    "coefficients-wald": on_fit(
        "m.coefficients(interval='wald')", statsmodels="m.t_test(np.eye(m.params.size))"
    ),
    "coefficients-profile": on_fit("m.coefficients(interval='profile')", MASS="confint(m)"),
    "rate_ratios": on_fit("m.rate_ratios()", statsmodels="np.exp(m.conf_int().assign(ratio=m.params))"),
    "explain": on_fit("str(m.explain())"),
    "equation": on_fit("m.equation()"),
    "predict": on_fit("m.predict(data)", statsmodels="m.predict(data)", stats="predict(m, data, 'response')"),
    # The peers give no interval for a new count, so they do less here.
    "predictions": on_fit(
        "m.predictions(data)",
        statsmodels="m.get_prediction(data).summary_frame()",
        stats="predict(m, data, 'response', se.fit = TRUE)",
    ),
    "probabilities": on_fit(
        "m.probabilities(counts=range(10))",
        statsmodels="m.model.family.get_distribution(m.mu[:, None]).pmf(np.arange(10))",
        stats="outer(fitted(m), 0:9, function(mu, k) dpois(k, mu))",
    ),
    "contrast": on_fit(
        "m.contrast({'x0': 1}, {'x0': 0})", marginaleffects="avg_comparisons(m, variables = list(x0 = 0:1))"
    ),
    "marginal_effects": on_fit(
        "m.marginal_effects()", statsmodels="m.get_margeff().summary_frame()", marginaleffects="avg_slopes(m)"
    ),
    "adjusted_means": on_fit(
        "m.adjusted_means('plan')", marginaleffects="avg_predictions(m, variables = 'plan')"
    ),
    "pairwise": on_fit(
        "m.pairwise('plan')",
        marginaleffects="avg_comparisons(m, variables = list(plan = 'pairwise'), comparison = 'lnratioavg')",
    ),
    "anova": on_fit("m.anova()", stats="drop1(m, test = 'LRT')"),
    "r2": on_fit("m.r2()", statsmodels="m.pseudo_rsquared('mcf'), m.pseudo_rsquared('cs'), m.null_deviance"),
    "residuals-deviance": on_fit("m.residuals('deviance')", statsmodels="m.resid_deviance", stats="resid(m)"),
    "residuals-standardized": on_fit("m.residuals('standardized')", stats="rstandard(m)"),
    "residuals-quantile": on_fit(
        "m.residuals('quantile')",
        stats="qnorm(ppois(m$y - 1, fitted(m)) + runif(nobs(m)) * dpois(m$y, fitted(m)))",
    ),
    "influence": on_fit(
        "m.influence()",
        statsmodels="m.get_influence().cooks_distance",
        stats="h <- hatvalues(m); cooks.distance(m, hat = h)",
    ),
    "check": on_fit(
        "str(m.check())",
        DHARMa="s <- simulateResiduals(m); "
        "for (test in c(testDispersion, testZeroInflation, testUniformity)) test(s, plot = FALSE)",
    ),
    # Saving makes both sides draw the figure.
    "plot": on_fit(
        "m.plot().savefig(out + '.png')",
        {"countfit": "import matplotlib.pyplot as plt; plt.close('all')"},
        stats="png(out, 1000, 800); par(mfrow = c(2, 2)); plot(m); dev.off()",
    ),
    "simulate": on_fit(
        "m.simulate(n=1, seed=0)", statsmodels="m.get_distribution().rvs()", stats="simulate(m, 1, seed = 0)"
    ),
    "report": on_fit("m.report(out + '.html')"),
    "save": on_fit(SAVED["countfit"], statsmodels=SAVED["statsmodels"]),
    "load": on_fit("cf.load(out + '.json')", SAVED, statsmodels="sm.load(out)"),
    "compare": on_fit(
        "str(cf.compare(small, m))",
        SMALLER,
        statsmodels="from statsmodels.iolib.summary2 import summary_col; "
        "str(summary_col([small, m], info_dict={'AIC': lambda r: r.aic, 'BIC': lambda r: r.bic_llf}))",
    ),
    "lr_test": on_fit("cf.lr_test(small, m)", SMALLER, stats="anova(small, m, test = 'LRT')"),
    "absorbed_effects": Call(
        {"countfit": "m.absorbed_effects()", "fixest": "fixef(absorbed)"},
        {
            "countfit": "m = cf.fit(formula + ' | site', data)",
            "R": "if (!exists('absorbed')) absorbed <- fepois(extend('| site'), data)",
        },
    ),
    "random_intercepts": Call({"countfit": "m.random_intercepts()"}, MIXED),
    "group_variation": Call({"countfit": "m.group_variation()"}, MIXED),
    "cf.simulate": Call(
        {
            "countfit": "cf.simulate('y ~ x + arm', [1, 0.3, 0.2], family='negbin', theta=2, n=len(data), "
            "design={'arm': ['a', 'b']})",
            "stats": "d <- data.frame(x = rnorm(nrow(data)), arm = gl(2, 1, nrow(data))); "
            "d$y <- rnbinom(nrow(d), 2, mu = exp(model.matrix(~ x + arm, d) %*% c(1, 0.3, 0.2)))",
        }
    ),
    "power": Call(
        {
            "countfit": "cf.power('y ~ x', [1, 0.1], n=len(data), replicates=10)",
            "stats": "replicate(10, {x <- rnorm(nrow(data)); y <- rpois(length(x), exp(1 + 0.1 * x)); "
            "coef(summary(glm(y ~ x, poisson)))})",
        }
    ),
    "distribution": Call(
        {
            "countfit": "d = cf.NegativeBinomial(4, theta=2); d.pmf(data.y), d.cdf(data.y), d.quantile(p)",
            "stats": "dnbinom(data$y, 2, mu = 4); pnbinom(data$y, 2, mu = 4); qnbinom(p, 2, mu = 4)",
        },
        {
            "countfit": "import numpy as np; p = np.linspace(0, 0.999, len(data))",
            "R": "p <- ppoints(nrow(data))",
        },
    ),
    "CountRegressor": Call(
        {
            "countfit": "CountRegressor(family='poisson').fit(X, data.y).predict(X)",
            "sklearn": "PoissonRegressor(alpha=0, solver='newton-cholesky').fit(X, data.y).predict(X)",
        },
        {
            "countfit": "from countfit.sklearn import CountRegressor; X = data[['x0', 'x1', 'x2']]",
            "statsmodels": "from sklearn.linear_model import PoissonRegressor; X = data[['x0', 'x1', 'x2']]",
        },
    ),
    "compare_families": Call({"countfit": "str(cf.compare_families(formula, data))"}),
    "read": Call({"countfit": "cf.read(csv)", "pandas": "pd.read_csv(csv, engine='pyarrow')"}),
}
