# Writes formulas.json: R's fits of formulas that exercise the term algebra, the transforms and mixed models.
# Run from this folder: Rscript formulas.R
suppressMessages({library(splines); library(glmmTMB); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- read.csv("../../../src/countfit/datasets/salamanders.csv", stringsAsFactors = TRUE)
new <- transform(d[c(1, 200, 644), ], cover = c(-3, 0.3, 2.5))  # two of these lie outside the fitted range

sides <- c(
  "mined * spp - mined:spp", "(mined + cover + DOP)^2", "mined / cover", "cover %in% mined", "mined:spp",
  "0 + spp", "0 + cover + mined + spp", "-1 + mined:cover", "0 + mined * spp", "spp + mined:spp",
  "cover:mined + cover:spp", "(cover + DOP) / mined", "mined * cover * DOP", ". - site - spp", "1",
  "I(cover^2 + 1) + I(-cover^2 / 2 * DOP)", "log(cover + 4) + sqrt(abs(DOP)) + exp(Wtemp / 3)",
  "scale(cover) + scale(DOP, scale = FALSE)", "poly(cover, 3)", "poly(cover, 2, raw = TRUE)",
  "poly(cover, 2) * mined", "poly(cover, 2):poly(DOP, 2)", "bs(cover, df = 5)", "bs(cover, degree = 2, knots = c(-0.5, 0.5))",
  "ns(cover, 4)", "ns(cover, knots = 0, Boundary.knots = c(-1, 1))", "ns(DOP, df = 3) + mined",
  "relevel(spp, ref = 'GP')", "factor(round(Wtemp) > 0)", "I(cover > 0)", "I(spp == 'GP') + I(spp %in% c('DM', 'DF'))",
  "cut(cover, c(-4, 0, 1, 4))", "pmax(cover, 0) + ifelse(DOP > 0, DOP, 0)", "cover + offset(DOP / 10) + offset(log(Wtemp + 4))"
)
fixed <- lapply(sides, function(side) {
  m <- glm(as.formula(paste("count ~", side)), poisson, d)
  # Restarts converge further. A smaller epsilon would also stop glm from seeing aliased columns.
  for (i in 1:3) m <- update(m, start = replace(coef(m), is.na(coef(m)), 0))
  list(formula = paste("count ~", side), coef = I(unname(coef(m))), deviance = deviance(m),
       null_deviance = m$null.deviance, predict = unname(suppressWarnings(predict(m, new))))
})

mixed <- lapply(list(c("negbin", "nbinom2", "~0"), c("negbin1", "nbinom1", "~0"), c("negbin", "nbinom2", "~mined")), function(case) {
  m <- glmmTMB(count ~ mined + cover + (1 | site), d, family = case[2], ziformula = as.formula(case[3]))
  list(family = case[1], inflation = if (case[3] == "~0") NA else case[3], coef = unname(fixef(m)$cond),
       se = unname(sqrt(diag(vcov(m)$cond))), group_sd = unname(attr(VarCorr(m)$cond$site, "stddev")), loglik = c(logLik(m)))
})
linear <- summary(lm(count ~ mined + cover, d))
write_json(list(fixed = fixed, mixed = mixed, linear = list(sigma = linear$sigma, r2 = linear$r.squared,
           adjusted = linear$adj.r.squared, f = unname(linear$fstatistic[1]), quantiles = unname(quantile(linear$residuals)))),
           "formulas.json", auto_unbox = TRUE, digits = I(15), na = "null")
