# Recompute the reference values of a cases.json.
#
#   Rscript cases.R FOLDER
#
# Reads the model descriptions in FOLDER/cases.json and their CSV files, and rewrites
# the fields source, tol, expect and checks.

suppressPackageStartupMessages({
  library(MASS)
  library(glmmTMB)
})
invisible(Sys.setlocale("LC_COLLATE", "C"))
fixest::setFixest_nthreads(1)
fixest::setFixest_notes(FALSE)

# ---- Data, names and comparisons ----------------------------------------------------------

parts <- c("formula", "inflation", "hurdle", "dispersion")

# Complete rows of the columns a case uses. Levels are relabelled "[T.level]", so that R's own
# coefficient names come out in the Python style.
read_case <- function(case, folder) {
  d <- read.csv(Find(file.exists, file.path(folder, c(".", "../../../src/countfit/datasets"), case$data)), na.strings = "", encoding = "UTF-8")
  used <- lapply(case[intersect(parts, names(case))], function(f) all.vars(as.formula(f)))
  d <- na.omit(d[unique(unlist(c(used, case$weights, case$absorb, case$cluster)))])
  for (v in names(d)[vapply(d, is.character, NA)]) {
    levels <- sort(unique(d[[v]]), method = "radix")
    d[[v]] <- factor(d[[v]], levels, sprintf("[T.%s]", levels))
  }
  d$.w <- if (is.null(case$weights)) 1 else d[[case$weights]]
  d
}

named <- function(x, nm = names(x)) {
  setNames(lapply(seq_along(x), function(i) x[[i]]), sub("(Intercept)", "Intercept", nm, fixed = TRUE))
}
first5 <- function(x) unname(head(x, 5))
std_err <- function(V) sqrt(diag(V))
quietly <- function(x) suppressMessages(suppressWarnings(x))

# Record the largest relative gap between two routes to the same numbers; stop if it is too big.
checks <- new.env()
agree <- function(what, a, b, limit = 1e-5) {
  stopifnot(length(a) == length(b), length(a) > 0)
  gap <- max(abs(a - b) / pmax(abs(b), 1e-2))
  if (!isTRUE(gap < limit)) stop(sprintf("check '%s' failed: gap %.3g", what, gap))
  checks[[what]] <- signif(gap, 2)
}

# Five-point derivative of f at 0, and the same along each parameter in turn.
derivative <- function(f, h) (8 * (f(h) - f(-h)) - f(2 * h) + f(-2 * h)) / (12 * h)
jacobian <- function(f, par, V) {
  step <- 0.005 / sqrt(diag(solve(V)))
  do.call(cbind, lapply(seq_along(par), function(j) {
    derivative(function(h) f(replace(par, j, par[j] + h)), step[j])
  }))
}

design <- function(formula, d) {
  frame <- model.frame(delete.response(terms(as.formula(formula))), d)
  list(X = model.matrix(terms(frame), frame), offset = model.offset(frame) %||% rep(0, nrow(d)))
}

# Average marginal effects. predictor(data) returns the map from parameters to means.
marginal_effects <- function(variables, d, predictor, par, V) {
  summarise <- function(f) {
    g <- jacobian(f, par, V)
    list(estimate = f(par), se = sqrt(drop(g %*% V %*% t(g))))
  }
  out <- list()
  for (v in unlist(variables)) {
    at <- function(value) {
      d[[v]][] <- value
      predictor(d)
    }
    if (is.factor(d[[v]])) {
      base <- at(levels(d[[v]])[1])
      for (level in levels(d[[v]])[-1]) {
        other <- at(level)
        out[[paste0(v, level)]] <- summarise(function(p) mean(other(p) - base(p)))
      }
    } else {
      h <- 1e-3 * sd(d[[v]])
      moved <- lapply(c(1, -1, 2, -2), function(k) at(d[[v]] + k * h))
      out[[v]] <- summarise(function(p) {
        mean(sapply(moved, function(f) f(p)) %*% c(8, -8, -1, 1)) / (12 * h)
      })
    }
  }
  if (length(out)) out
}

likelihood_r2 <- function(ll, ll0, k, n) {
  cox_snell <- -expm1(2 * (ll0 - ll) / n)
  list(mcfadden = 1 - ll / ll0, mcfadden_adj = 1 - (ll - k) / ll0,
       cox_snell = cox_snell, nagelkerke = cox_snell / -expm1(2 * ll0 / n))
}

boundary_test <- function(ll, ll_poisson) {
  statistic <- 2 * (ll - ll_poisson)
  list(statistic = statistic, p = pchisq(statistic, 1, lower.tail = FALSE) / 2)
}

# ---- Generalized linear models, NB2 included ----------------------------------------------

# glm.fit restarted until the linear predictor stops moving. A tiny epsilon would not do: it
# also shrinks the QR tolerance, and aliased columns then go unnoticed.
tight_fit <- function(x, y, weights, offset, family, start = NULL, etastart = NULL, mustart = NULL,
                      intercept = TRUE, ...) {
  run <- function(...) {
    glm.fit(x, y, weights, offset = offset, family = family, intercept = intercept,
            control = list(maxit = 100), ...)
  }
  if (family$link == "identity" && is.null(start)) mustart <- rep(mean(y), length(y))
  fit <- run(start = start, etastart = etastart, mustart = mustart)
  for (i in 1:500) {
    eta <- fit$linear.predictors
    fit <- run(start = replace(fit$coefficients, is.na(fit$coefficients), 0))
    if (max(abs(fit$linear.predictors - eta)) < 1e-12 * max(1, abs(eta))) return(fit)
  }
  stop("IRLS did not settle")
}

# Joint maximum over the NB2 coefficients and theta, by alternation.
tight_negbin <- function(x, y, weights, offset, link, theta, start = NULL) {
  for (i in 1:200) {
    fit <- tight_fit(x, y, weights, offset, negative.binomial(theta, link), start)
    start <- replace(fit$coefficients, is.na(fit$coefficients), 0)
    mu <- fit$fitted.values
    previous <- theta
    theta <- exp(uniroot(function(t) sum(weights * negbin_scores(y, mu, exp(t))$theta),
                         log(theta) + c(-0.1, 0.1), extendInt = "downX", tol = 1e-14)$root)
    if (abs(theta / previous - 1) < 1e-11) {
      return(list(theta = theta, loglik = sum(weights * dnbinom(y, theta, mu = mu, log = TRUE))))
    }
  }
  stop("theta did not settle")
}

# Per-row first derivatives, and minus the second ones, of the log-link NB2 log-likelihood.
negbin_scores <- function(y, mu, theta) {
  s <- theta + mu
  list(eta = theta * (y - mu) / s,
       theta = digamma(y + theta) - digamma(theta) - log1p(mu / theta) + (mu - y) / s,
       eta_eta = theta * mu * (theta + y) / s^2,
       eta_theta = mu * (mu - y) / s^2,
       theta_theta = trigamma(theta) - trigamma(y + theta) - mu / (theta * s) + (mu - y) / s^2)
}

negbin_observed <- function(m) {
  X <- model.matrix(m)[, !is.na(coef(m)), drop = FALSE]
  s <- lapply(negbin_scores(m$y, fitted(m), m$theta), `*`, m$prior.weights)
  cross <- crossprod(X, s$eta_theta)
  information <- rbind(cbind(crossprod(X, X * s$eta_eta), cross), c(cross, sum(s$theta_theta)))
  dimnames(information) <- rep(list(c(colnames(X), ".theta")), 2)
  list(V = solve(information), scores = cbind(X * s$eta, s$theta))
}

fit_glm <- function(formula, d, family, link) {
  formula <- as.formula(formula, env = environment())
  fit <- function(family) {
    eval(bquote(glm(.(formula), .(family), d, weights = .w, method = tight_fit)))
  }
  if (family != "negbin") return(fit(do.call(family, list(link = link))))
  stopifnot(link == "log")
  stock <- glm.nb(formula, d, weights = .w, control = glm.control(1e-10, 100))
  x <- design(formula, d)
  best <- tight_negbin(x$X, stock$y, d$.w, x$offset, link, stock$theta)
  m <- fit(negative.binomial(best$theta))
  m$theta <- best$theta
  m$SE.theta <- sum(d$.w * negbin_scores(m$y, fitted(m), m$theta)$theta_theta)^-0.5
  m$twologlik <- 2 * best$loglik
  class(m) <- class(stock)
  agree("glm.nb", na.omit(c(coef(m), m$theta, std_err(vcov(m)), m$SE.theta, AIC(m))),
        na.omit(c(coef(stock), stock$theta, std_err(vcov(stock)), stock$SE.theta, AIC(stock))), 1e-3)
  m
}

# Ends of the 95% profile interval. statistic(j, value) is the likelihood-ratio statistic.
profile_interval <- function(beta, se, statistic) {
  named(lapply(seq_along(beta), function(j) {
    vapply(c(-1, 1), function(side) {
      f <- function(t) sqrt(max(0, statistic(j, beta[j] + side * t * se[j]))) - qnorm(0.975)
      beta[j] + side * se[j] * uniroot(f, c(1.8, 2.1), extendInt = "upX", tol = 1e-11)$root
    }, 0)
  }), names(beta))
}

deviance_table <- function(m, type, scale, estimated) {
  X <- model.matrix(m)
  term <- attr(X, "assign")
  uses <- attr(terms(m), "factors") > 0
  fit <- function(keep) {
    tight_fit(X[, term %in% c(0, keep), drop = FALSE], m$y, m$prior.weights, m$offset, m$family)
  }
  setNames(lapply(seq_len(ncol(uses)), function(k) {
    contains_k <- apply(uses, 2, function(u) all(u[uses[, k]]))
    others <- if (type == 1) seq_len(k - 1) else which(!contains_k)
    small <- fit(others)
    large <- fit(c(others, k))
    df <- large$rank - small$rank
    if (df == 0) return(list(df = 0, deviance = 0, p = NA))
    drop <- small$deviance - large$deviance
    if (!estimated) return(list(df = df, deviance = drop, p = pchisq(drop, df, lower.tail = FALSE)))
    f <- drop / df / scale
    list(df = df, deviance = drop, f = f, p = pf(f, df, m$df.residual, lower.tail = FALSE))
  }), colnames(uses))
}

glm_case <- function(case, d) {
  m <- fit_glm(case$formula, d, case$family, case$link)
  negbin <- case$family == "negbin"
  estimated <- case$family %in% c("quasipoisson", "gaussian")
  unweighted <- is.null(case$weights)
  kept <- !is.na(coef(m))
  beta <- coef(m)[kept]
  V <- vcov(m)[kept, kept]
  x <- design(case$formula, d)
  X <- x$X[, kept]
  y <- m$y
  mu <- fitted(m)
  n <- nrow(d)
  scale <- summary(m)$dispersion
  chi2 <- sum(residuals(m, "pearson")^2)
  by_coef <- function(v) named(v[names(coef(m))], names(coef(m)))

  e <- list(coef = named(coef(m)), se = by_coef(std_err(V)), p = by_coef(coef(summary(m))[, 4]),
            nobs = n, df_resid = m$df.residual, deviance = m$deviance,
            null_deviance = m$null.deviance, pearson_chi2 = chi2, dispersion = chi2 / m$df.residual,
            se_hc0 = by_coef(std_err(sandwich::vcovHC(m, "HC0"))),
            se_hc3 = by_coef(std_err(sandwich::vcovHC(m, "HC3"))),
            r2 = list(deviance = 1 - m$deviance / m$null.deviance))
  if (!is.null(case$cluster)) {
    e$se_cluster <- by_coef(std_err(sandwich::vcovCL(m, d[[case$cluster]], type = "HC0")))
    e$n_clusters <- nlevels(d[[case$cluster]])
  }

  if (case$family != "quasipoisson") {
    e[c("loglik", "aic", "bic")] <- list(c(logLik(m)), AIC(m), BIC(m))
    d$.y <- y
    d$.offset <- x$offset
    e$null_loglik <- if (negbin) {
      tight_negbin(X[, 1, drop = FALSE], y, d$.w, x$offset, case$link, m$theta)$loglik
    } else {
      c(logLik(fit_glm(".y ~ offset(.offset)", d, case$family, case$link)))
    }
    if (case$family != "gaussian" && unweighted) {
      cox_snell <- -expm1((m$deviance - m$null.deviance) / n)
      e$r2 <- c(e$r2, likelihood_r2(e$loglik, e$null_loglik, m$rank, n),
                cox_snell_deviance = cox_snell,
                nagelkerke_deviance = cox_snell / -expm1(-m$null.deviance / n))
      agree("performance_nagelkerke", e$r2$nagelkerke_deviance, performance::r2_nagelkerke(m))
    }
  }

  if (case$family %in% c("poisson", "quasipoisson")) {
    e$overdispersion_p <- pchisq(chi2, m$df.residual, lower.tail = FALSE)
  }
  if (case$family == "poisson" && unweighted) {
    if (all(kept)) {
      agree("performance_overdispersion", e$overdispersion_p,
            performance::check_overdispersion(m)$p_value)
    }
    e$cameron_trivedi <- lapply(list(linear = NULL, quadratic = 2), function(power) {
      test <- AER::dispersiontest(m, trafo = power)
      lapply(list(estimate = test$estimate, z = test$statistic, p = test$p.value), unname)
    })
  }

  e$profile_ci <- profile_interval(beta, std_err(V), function(j, value) {
    start <- (beta + V[, j] / V[j, j] * (value - beta[j]))[-j]
    fit <- tight_fit(X[, -j, drop = FALSE], y, d$.w, x$offset + value * X[, j], m$family, start)
    (fit$deviance - m$deviance) / scale
  })
  if (negbin) {
    observed <- std_err(negbin_observed(m)$V)
    e[c("theta", "theta_se", "theta_se_observed")] <- list(m$theta, m$SE.theta, observed[[".theta"]])
    e$se_observed <- by_coef(observed)
    e$lr_poisson <- boundary_test(e$loglik, c(logLik(fit_glm(case$formula, d, "poisson", "log"))))
    e$profile_ci_theta_free <- profile_interval(beta, std_err(V), function(j, value) {
      offset <- x$offset + value * X[, j]
      2 * (e$loglik - tight_negbin(X[, -j, drop = FALSE], y, d$.w, offset, "log", m$theta)$loglik)
    })
  }

  e$anova_type1 <- deviance_table(m, 1, scale, estimated)
  e$anova_type2 <- deviance_table(m, 2, scale, estimated)
  column <- function(table, name) vapply(table, `[[`, 0, name)
  agree("anova", column(e$anova_type1, "deviance"), quietly(anova(m))$Deviance[-1])
  if (all(kept) && !(case$family == "poisson" && case$link == "identity" && any(y == 0))) {
    # car cannot take aliased columns, nor pass on the starting values an identity link needs.
    stock <- quietly(car::Anova(m, test.statistic = if (estimated) "F" else "LR"))
    agree("car_Anova", column(e$anova_type2, "p"), na.omit(stock[[ncol(stock)]]), 1e-3)
  }

  e$head <- lapply(list(
    fitted = mu, link = m$linear.predictors, link_se = sqrt(rowSums((X %*% V) * X)),
    resid_response = residuals(m, "response"), resid_pearson = residuals(m, "pearson"),
    resid_deviance = residuals(m, "deviance"), resid_std_deviance = rstandard(m),
    leverage = hatvalues(m), cooks_distance = cooks.distance(m)), first5)
  if (case$family %in% c("poisson", "negbin")) {
    e$head$prob <- outer(first5(mu), 0:3, function(mu, k) {
      if (negbin) dnbinom(k, m$theta, mu = mu) else dpois(k, mu)
    })
  }

  e$ame <- marginal_effects(case$effects, d, function(new) {
    x <- design(case$formula, new)
    function(b) m$family$linkinv(drop(x$X %*% b) + x$offset)
  }, beta, V)
  for (v in unlist(case$effects)) {
    stock <- quietly(marginaleffects::avg_slopes(m, variables = v, newdata = d, vcov = V))
    ours <- e$ame[names(e$ame) == v | startsWith(names(e$ame), paste0(v, "[T."))]
    agree(paste0("marginaleffects_", v), c(column(ours, "estimate"), column(ours, "se")),
          c(stock$estimate, stock$std.error), 1e-3)
  }

  weights <- if (unweighted) "" else paste0(", weights = ", case$weights)
  source <- if (negbin) sprintf("MASS::glm.nb(%s%s)", case$formula, weights) else
    sprintf("glm(%s, %s(link = \"%s\")%s)", case$formula, case$family, case$link, weights)
  list(source = source, tol = 1e-8, expect = e)
}

# ---- Absorbed fixed effects ---------------------------------------------------------------

# Values come from the same model written with dummies; fixest must agree with them.
absorbed_case <- function(case, d) {
  negbin <- case$family == "negbin"
  absorb <- paste(unlist(case$absorb), collapse = " + ")
  formula <- paste(case$formula, "|", absorb)
  cluster <- reformulate(case$cluster)
  stock <- if (negbin) {
    fixest::fenegbin(as.formula(formula), d, cluster = cluster, fixef.tol = 1e-10, deriv.tol = 1e-10)
  } else {
    fixest::fepois(as.formula(formula), d, cluster = cluster, fixef.tol = 1e-10, glm.tol = 1e-12)
  }
  rows <- nrow(d)
  d <- droplevels(d[fixest::obs(stock), ])
  m <- fit_glm(paste(case$formula, "+", absorb), d, case$family, case$link)
  slopes <- colnames(design(case$formula, d)$X)[-1]
  group <- d[[case$cluster]]
  n <- nrow(d)
  G <- nlevels(group)
  K <- fixest::degrees_freedom(stock, "k")
  V <- sandwich::vcovCL(m, group, type = "HC0")
  chi2 <- sum(residuals(m, "pearson")^2)

  e <- list(coef = named(coef(m)[slopes]), se = named(std_err(vcov(m))[slopes]),
            se_cluster = named(std_err(V)[slopes]), n_clusters = G, nobs = n, n_dropped = rows - n,
            df_resid = m$df.residual, loglik = c(logLik(m)), aic = AIC(m), bic = BIC(m),
            deviance = m$deviance, pearson_chi2 = chi2, dispersion = chi2 / m$df.residual,
            head = list(fitted = first5(fitted(m))))
  if (negbin) {
    observed <- negbin_observed(m)
    e[c("theta", "theta_se")] <- list(m$theta, m$SE.theta)
    e$se_observed <- named(std_err(observed$V)[slopes])
    V <- observed$V %*% crossprod(rowsum(observed$scores, group)) %*% observed$V * G / (G - 1)
  }
  e$se_cluster_fixest <- named(std_err(V * (n - 1) / (n - K))[slopes])
  e$k_fixest <- K
  agree("fixest_fit", c(coef(m)[slopes], m$theta, e$loglik),
        c(coef(stock)[slopes], stock[["theta"]], logLik(stock)), 1e-4)
  agree("fixest_se", unlist(e$se_cluster_fixest), fixest::se(stock)[slopes], 1e-4)
  list(source = sprintf("fixest::%s(%s, cluster = ~%s)", if (negbin) "fenegbin" else "fepois",
                        formula, case$cluster), tol = 1e-8, expect = e)
}

# ---- Other likelihoods --------------------------------------------------------------------

# Mean-parameterised COM-Poisson: log-probabilities of 0..300, one row per mean.
compois_table <- function(mu, nu) {
  k <- 0:300
  rate <- nu * log(mu)
  for (i in 1:200) {
    terms <- outer(rate, k) - outer(nu, lgamma(k + 1))
    terms <- terms - apply(terms, 1, max)
    terms <- terms - log(rowSums(exp(terms)))
    mean <- drop(exp(terms) %*% k)
    step <- (mu - mean) / (drop(exp(terms) %*% k^2) - mean^2)
    if (max(abs(step)) < 1e-13) return(terms)
    rate <- rate + pmin(pmax(step, -1), 1)
  }
  stop("COM-Poisson rate did not settle")
}

# Written from the definitions, independently of glmmTMB; a is exp(dispersion predictor).
log_pmf <- list(
  poisson = function(y, mu, a) dpois(y, mu, log = TRUE),
  negbin = function(y, mu, a) dnbinom(y, a, mu = mu, log = TRUE),
  negbin1 = function(y, mu, a) dnbinom(y, mu / a, mu = mu, log = TRUE),
  genpois = function(y, mu, a) {
    first <- mu / sqrt(a)
    total <- first + (1 - 1 / sqrt(a)) * y
    log(first) + (y - 1) * log(total) - total - lgamma(y + 1)
  },
  compois = function(y, mu, a) compois_table(mu, 1 / a)[cbind(seq_along(mu), y + 1)])
count_variance <- list(
  poisson = function(mu, a) mu,
  negbin = function(mu, a) mu + mu^2 / a,
  negbin1 = function(mu, a) mu * (1 + a),
  genpois = function(mu, a) mu * a,
  compois = function(mu, a) drop(exp(compois_table(mu, 1 / a)) %*% (0:300)^2) - mu^2)

# The response distribution on data d, as a function of the parameters.
distribution <- function(case, d, block) {
  x <- design(case$formula, d)
  Z <- design(case$inflation %||% case$hurdle %||% "~ 1", d)$X
  D <- design(case$dispersion %||% "~ 1", d)$X
  truncated <- isTRUE(case$truncated) || !is.null(case$hurdle)
  function(par) {
    linear <- function(M, name) if (any(block == name)) unname(drop(M %*% par[block == name]))
    eta <- linear(x$X, "beta") + x$offset
    mu <- exp(eta)
    a <- exp(linear(D, "betadisp") %||% 0)
    zero <- plogis(linear(Z, "betazi") %||% -Inf)
    count <- function(y) log_pmf[[case$family]](y, mu, a)
    keep <- (1 - zero) / if (truncated) -expm1(count(0)) else 1
    list(link = eta, zero = zero, mean = keep * mu,
         variance = function() keep * (count_variance[[case$family]](mu, a) + mu^2) - (keep * mu)^2,
         log_pmf = function(y) {
           y <- rep_len(y, length(mu))
           ifelse(y > 0, log(keep) + count(y), log(zero + if (truncated) 0 else keep * exp(count(0))))
         })
  }
}

# glmmTMB, then Newton steps with its automatic-differentiation gradient and Hessian.
fit_tmb <- function(case, d) {
  family <- c(poisson = "poisson", negbin = "nbinom2", negbin1 = "nbinom1",
              genpois = "genpois", compois = "compois")[[case$family]]
  if (isTRUE(case$truncated) || !is.null(case$hurdle)) family <- paste0("truncated_", family)
  zero <- case$inflation %||% case$hurdle
  call <- paste0("glmmTMB(", case$formula, ", family = ", family,
                 if (!is.null(zero)) paste0(", ziformula = ", zero),
                 if (!is.null(case$dispersion)) paste0(", dispformula = ", case$dispersion))
  m <- quietly(eval(str2lang(paste0(call, ", data = d)"))))
  par <- m$fit$par
  for (i in 1:20) {
    V <- solve(m$obj$he(par))
    step <- drop(V %*% drop(m$obj$gr(par)))
    par <- par - step
    if (max(abs(step) / std_err(V)) < 1e-10) break
  }
  stopifnot(i < 20, eigen(V, only.values = TRUE)$values > 0)
  list(model = m, call = paste0("glmmTMB::", call, ")"), par = par, V = V, loglik = -c(m$obj$fn(par)))
}

# The same model in pscl or VGAM. Neither has the COM-Poisson.
second_opinion <- function(case, d, e) {
  formula <- as.formula(case$formula)
  zero <- case$inflation %||% case$hurdle
  if (!is.null(zero)) {
    fitter <- if (is.null(case$hurdle)) "zeroinfl" else "hurdle"
    call <- sprintf("pscl::%s(%s |%s, dist = \"%s\"", fitter, case$formula, sub("~", "", zero), case$family)
    m <- eval(str2lang(paste0(call, ", data = d, reltol = 1e-15)")))
    agree("pscl_fit", unlist(c(e$coef, e$zero_coef, e[["theta"]], e$loglik)), c(coef(m), m$theta, logLik(m)), 1e-3)
    agree("pscl_se", unlist(c(e$se, e$zero_se)), std_err(vcov(m)), 1e-2)
    agree("pscl_predictions", c(e$head$fitted, e$head$resid_pearson, e$head$prob),
          c(first5(fitted(m)), first5(residuals(m, "pearson")), predict(m, type = "prob")[1:5, 1:4]), 1e-3)
    return(paste0(call, ")"))
  }
  if (case$family == "compois" || (case$family == "genpois" && e$phi < 1)) return(NULL)
  constraints <- NULL
  if (!is.null(case$dispersion)) {
    labels <- lapply(c(case$formula, case$dispersion), function(f) c("(Intercept)", labels(terms(as.formula(f)))))
    all <- unique(unlist(labels))
    constraints <- sapply(all, simplify = FALSE, function(term) {
      diag(2)[, c(term %in% labels[[1]], term %in% labels[[2]]), drop = FALSE]
    })
    formula <- reformulate(all[-1], formula[[2]])
  }
  family <- switch(paste0(case$family, if (isTRUE(case$truncated)) "+"),
                   "poisson+" = VGAM::pospoisson(), "negbin+" = VGAM::posnegbinomial(),
                   negbin = VGAM::negbinomial(zero = NULL), genpois = VGAM::genpoisson1(),
                   negbin1 = VGAM::negbinomial(parallel = TRUE, zero = NULL))
  m <- quietly(VGAM::vglm(formula, family, d, constraints = constraints, epsilon = 1e-11, maxit = 200))
  agree("VGAM_fit", c(unlist(e$coef), e$loglik),
        c(VGAM::coefvlm(m, matrix.out = TRUE)[c("(Intercept)", names(e$coef)[-1]), 1], m@criterion$loglikelihood), 1e-3)
  NULL
}

likelihood_case <- function(case, d) {
  stopifnot(is.null(case$weights), case$link == "log")
  fit <- fit_tmb(case, d)
  par <- fit$par
  V <- fit$V
  block <- names(par)
  y <- d[[all.vars(as.formula(case$formula))[1]]]
  n <- nrow(d)
  k <- length(par)
  model <- distribution(case, d, block)
  at <- model(par)
  scores <- jacobian(function(p) model(p)$log_pmf(y), par, V)
  agree("definition_loglik", sum(at$log_pmf(y)), fit$loglik, 1e-9)
  agree("definition_optimum", par + drop(V %*% colSums(scores)), par, 1e-7)
  checks$max_gradient <- signif(max(abs(fit$model$obj$gr(par))), 2)

  part <- function(v, name, component) named(v[block == name], names(fixef(fit$model)[[component]]))
  se <- std_err(V)
  pearson <- (y - at$mean) / sqrt(at$variance())
  e <- list(coef = part(par, "beta", "cond"), se = part(se, "beta", "cond"),
            p = part(2 * pnorm(-abs(par / se)), "beta", "cond"),
            se_hc0 = part(std_err(V %*% crossprod(scores) %*% V), "beta", "cond"),
            nobs = n, df_resid = n - k, loglik = fit$loglik, aic = 2 * k - 2 * fit$loglik,
            bic = log(n) * k - 2 * fit$loglik, pearson_chi2 = sum(pearson^2))
  if ("betazi" %in% block) {
    # glmmTMB models P(Y = 0) in a hurdle; the reference, like pscl, models P(Y > 0).
    e$zero_coef <- part(if (is.null(case$hurdle)) par else -par, "betazi", "zi")
    e$zero_se <- part(se, "betazi", "zi")
  }
  if ("betadisp" %in% block) {
    e$dispersion_coef <- part(par, "betadisp", "disp")
    e$dispersion_se <- part(se, "betadisp", "disp")
    if (is.null(case$dispersion)) {
      name <- c(negbin = "theta", negbin1 = "alpha", genpois = "phi", compois = "nu")[[case$family]]
      value <- exp(e$dispersion_coef$Intercept * if (name == "nu") -1 else 1)
      e[paste0(name, c("", "_se"))] <- list(value, value * e$dispersion_se$Intercept)
      if (case$family %in% c("negbin", "negbin1")) {
        e$lr_poisson <- boundary_test(fit$loglik, fit_tmb(modifyList(case, list(family = "poisson")), d)$loglik)
      }
    }
  }
  X <- design(case$formula, d)$X
  count <- block == "beta"
  e$head <- lapply(list(fitted = at$mean, link = at$link, link_se = sqrt(rowSums((X %*% V[count, count]) * X)),
                        resid_response = y - at$mean, resid_pearson = pearson), first5)
  e$head$prob <- sapply(0:3, function(k) first5(exp(at$log_pmf(k))))
  e$ame <- marginal_effects(case$effects, d, function(new) {
    model <- distribution(case, new, block)
    function(p) model(p)$mean
  }, par, V)

  list(source = second_opinion(case, d, e) %||% fit$call,
       tol = if (case$family == "compois") 1e-6 else 1e-7, expect = e)
}

# ---- Main ---------------------------------------------------------------------------------

complete_case <- function(case, folder) {
  case[c("source", "tol", "expect", "checks")] <- NULL
  rm(list = ls(checks), envir = checks)
  is_glm <- case$family %in% c("poisson", "quasipoisson", "negbin", "binomial", "gaussian") &&
    !any(c("inflation", "hurdle", "truncated", "dispersion") %in% names(case))
  engine <- if (!is.null(case$absorb)) absorbed_case else if (is_glm) glm_case else likelihood_case
  result <- engine(case, read_case(case, folder))
  c(case, result, list(checks = mget(ls(checks), checks)))
}

if (sys.nframe() == 0) {
  folder <- commandArgs(TRUE)[1]
  path <- file.path(folder, "cases.json")
  cases <- lapply(jsonlite::read_json(path), function(case) {
    message(case$id)
    complete_case(case, folder)
  })
  jsonlite::write_json(cases, path, auto_unbox = TRUE, digits = I(17), na = "null", pretty = TRUE)
}
