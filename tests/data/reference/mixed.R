# Random-intercept references: Rscript mixed.R DIR. Adaptive Gauss-Hermite, 25 nodes.
suppressMessages({library(lme4); library(jsonlite)})
dir <- commandArgs(TRUE)[1]; Sys.setlocale("LC_COLLATE", "C")
cases <- read_json(file.path(dir, "mixed.json"))
for (i in seq_along(cases)) {
  d <- read.csv(Find(file.exists, file.path(dir, c(".", "../../../src/countfit/datasets"), cases[[i]]$data)), stringsAsFactors = TRUE)
  f <- as.formula(cases[[i]]$formula)
  m <- glmer(f, d, poisson, nAGQ = 25, control = glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10)))
  named <- names(fixef(m)); named[1] <- "Intercept"
  for (v in names(Filter(is.factor, d))) for (l in levels(d[[v]])) named[named == paste0(v, l)] <- paste0(v, "[T.", l, "]")
  y <- getME(m, "y")  # with more than one node, lme4 leaves out the saturated log-likelihood
  cases[[i]]$expect <- list(coef = as.list(setNames(fixef(m), named)), se = as.list(setNames(sqrt(diag(as.matrix(vcov(m)))), named)),
    group_sd = unname(getME(m, "theta")), loglik = as.numeric(logLik(m)) + sum(dpois(y, y, log = TRUE)), nobs = nobs(m))
  cat(cases[[i]]$id, cases[[i]]$expect$loglik, as.numeric(logLik(glmer(f, d, poisson))), cases[[i]]$expect$group_sd, "\n")
}
write_json(cases, file.path(dir, "mixed.json"), auto_unbox = TRUE, digits = NA, pretty = TRUE)
