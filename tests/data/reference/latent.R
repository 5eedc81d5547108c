# Fills in `expect` for each case of latent.json: Rscript latent.R DIR.
suppressMessages({library(glmmTMB); library(mgcv); library(jsonlite)})
dir <- commandArgs(TRUE)[1]; invisible(Sys.setlocale("LC_COLLATE", "C"))
cases <- read_json(file.path(dir, "latent.json"))

rename <- function(values, d, prefix = "") {
  piece <- function(name) {
    for (v in names(Filter(is.factor, d))) for (l in levels(d[[v]])) if (name == paste0(v, l)) return(paste0(v, "[T.", l, "]"))
    if (name == "(Intercept)") "Intercept" else name
  }
  named <- sapply(strsplit(names(values), ":"), function(p) paste(sapply(p, piece), collapse = ":"))
  as.list(setNames(unname(values), paste0(prefix, named)))
}

mixed <- function(case, d) {
  family <- switch(case$family, poisson = poisson, negbin = nbinom2, negbin1 = nbinom1, genpois = genpois,
                   binomial = binomial, betabinomial = betabinomial)
  if (!is.null(case$hurdle)) family <- switch(case$family, poisson = truncated_poisson, negbin = truncated_nbinom2)
  zero <- c(case$inflation, case$hurdle, "~ 0")[1]
  m <- glmmTMB(as.formula(case$formula), d, family = family, ziformula = as.formula(zero),
               dispformula = as.formula(c(case$dispersion, "~ 1")[1]),
               control = glmmTMBControl(optCtrl = list(rel.tol = 1e-12, iter.max = 2000, eval.max = 2000)))
  stopifnot(m$sdr$pdHess, max(abs(m$sdr$gradient.fixed)) < 0.01)
  errors <- function(part) setNames(sqrt(diag(vcov(m)[[part]])), names(fixef(m)[[part]]))
  out <- list(coef = rename(fixef(m)$cond, d), se = rename(errors("cond"), d))
  if (zero != "~ 0") {
    prefix <- if (is.null(case$hurdle)) "inflate_" else "hurdle_"
    out$coef <- c(out$coef, rename(fixef(m)$zi * if (is.null(case$hurdle)) 1 else -1, d, prefix))
    out$se <- c(out$se, rename(errors("zi"), d, prefix))
  }
  blocks <- c(VarCorr(m)$cond, VarCorr(m)$zi)
  c(out, list(sd = as.list(sort(as.numeric(unlist(lapply(blocks, attr, "stddev"))))),
              correlation = as.list(as.numeric(unlist(lapply(blocks, function(b) { r <- attr(b, "correlation"); r[lower.tri(r)] })))),
              loglik = as.numeric(logLik(m)), aic = AIC(m), nobs = nobs(m), fitted = head(fitted(m), 5)))
}

smooth <- function(case, d) {
  family <- switch(case$family, poisson = poisson(), negbin = nb(), binomial = binomial())
  m <- gam(as.formula(case$mgcv), data = d, family = family, method = "REML", knots = lapply(case$period, unlist))
  rows <- round(seq(1, nrow(d), length.out = 12)); link <- predict(m, se.fit = TRUE)
  plain <- seq_len(m$nsdf)[-1]
  out <- list(rows = rows, link = unname(link$fit[rows]), link_se = unname(link$se.fit[rows]), edf = sum(m$edf))
  out$link_se_unconditional <- unname(predict(m, se.fit = TRUE, unconditional = TRUE)$se.fit[rows])
  if (length(plain)) out <- c(out, list(coef = rename(coef(m)[plain], d), se = rename(sqrt(diag(vcov(m)))[plain], d)))
  if (case$family == "negbin") out$theta <- m$family$getTheta(TRUE)
  out
}

plain <- function(case, d) {
  m <- glm(as.formula(case$formula), get(case$family)(), d, control = list(epsilon = 1e-13))
  out <- list(coef = rename(coef(m), d), se = rename(sqrt(diag(vcov(m))), d), deviance = deviance(m), nobs = nobs(m))
  if (case$family == "binomial") c(out, list(loglik = as.numeric(logLik(m)), aic = AIC(m))) else out
}

for (i in seq_along(cases)) {
  case <- cases[[i]]
  d <- read.csv(Find(file.exists, file.path(dir, c(".", "../../../src/countfit/datasets"), case$data)), stringsAsFactors = TRUE)
  route <- if (!is.null(case$mgcv)) smooth else if (grepl("\\|", case$formula) || case$family == "betabinomial") mixed else plain
  cases[[i]]$expect <- route(case, d)
  cat(case$id, unlist(cases[[i]]$expect[c("loglik", "edf", "sd", "correlation")]), "\n")
}
write_json(cases, file.path(dir, "latent.json"), auto_unbox = TRUE, digits = NA, pretty = TRUE)
