# Writes questions.json. Run it from this folder.
suppressMessages({library(MASS); library(car); library(emmeans); library(marginaleffects); library(fixest)
  library(pscl); library(sandwich); library(jsonlite)})
options(marginaleffects_numDeriv = list(method = "Richardson"), marginaleffects_safe = FALSE)
load <- function(name) read.csv(paste0("../../../src/countfit/datasets/", name, ".csv"), stringsAsFactors = TRUE)
tight <- glm.control(1e-13, 200)
pois <- function(formula, data, family = poisson) do.call(glm, list(formula, family, data, control = tight))
pair <- function(x) list(estimate = I(x$estimate), se = I(x$std.error))
out <- list()
quine <- load("quine"); warp <- load("warpbreaks"); bio <- load("biochemists"); medpar <- load("medpar")
ships <- subset(load("ships"), service > 0)

# Type 3 tests, with sum contrasts. The 0/1 columns are factors here.
options(contrasts = c("contr.sum", "contr.poly"))
tests <- function(a, statistic = 1) {
  a <- a[!rownames(a) %in% c("(Intercept)", "Residuals"), ]
  list(statistic = a[[statistic]], df = a$Df, p = a[[ncol(a)]])
}
out$type3 <- list(
  poisson = tests(Anova(pois(Days ~ Eth * Sex * Age, quine), type = 3)),
  quasi = tests(Anova(pois(Days ~ Eth * Age + Lrn, quine, quasipoisson), type = 3, test = "F"), 3),
  slopes = tests(Anova(pois(art ~ fem * mar * ment, bio), type = 3)),
  nested = tests(Anova(pois(Days ~ Age / Eth, quine), type = 3)),
  indicators = tests(Anova(pois(died ~ factor(hmo) * factor(white) + los, medpar, binomial), type = 3)))
m <- pois(Days ~ Eth * Sex * Age, quine)
joint <- joint_tests(ref_grid(m, vcov. = vcovHC(m, "HC0")))
out$type3$robust <- tests(Anova(m, type = 3, test = "Wald", vcov. = vcovHC(m, "HC0")), 2)
out$joint_tests <- list(term = joint$`model term`, p = joint$p.value)
options(contrasts = c("contr.treatment", "contr.poly"))

m <- pois(art ~ fem + mar + kid5 + ment, bio)
h <- linearHypothesis(m, c("femWomen = marSingle", "kid5 + 2 * ment = -0.1"))
out$hypothesis <- c(pair(hypotheses(m, c("femWomen - marSingle = 0", "kid5 + 2 * ment + 0.1 = 0"))),
  list(joint = h$Chisq[2], p = h$`Pr(>Chisq)`[2]))
h <- linearHypothesis(pois(art ~ fem + mar + kid5 + ment, bio, quasipoisson), c("femWomen", "marSingle"), test = "F")
out$hypothesis_f <- list(joint = h$F[2], p = h$`Pr(>F)`[2])

m <- pois(breaks ~ wool * tension, warp)
grid <- emmeans(m, ~ tension | wool, type = "response")
means <- as.data.frame(grid); ratios <- as.data.frame(summary(pairs(grid, reverse = TRUE, adjust = "holm")))
out$emmeans <- list(estimate = means$rate, se = means$SE, lower = means$asymp.LCL, ratio = ratios$ratio,
  ratio_se = ratios$SE, p_holm = ratios$p.value, difference_se = summary(pairs(regrid(grid)))$SE)

m <- pois(art ~ (fem + mar) * ment + kid5, bio)
both <- datagrid(model = m, mar = levels(bio$mar), grid_type = "counterfactual")
out$at <- pair(avg_predictions(m, variables = list(ment = c(0, 20), fem = levels(bio$fem)),
  newdata = transform(bio, kid5 = 1), by = c("ment", "fem")))
out$slopes_by <- pair(avg_slopes(m, variables = "ment", newdata = both, by = "mar"))
out$population <- pair(avg_slopes(m, variables = c("fem", "ment"), newdata = subset(bio, phd > 4)))
m <- pois(los ~ hmo * white + age80, medpar)
out$indicator <- pair(avg_comparisons(m, variables = "hmo"))
m <- hurdle(art ~ fem * mar + ment | fem + ment, bio, control = hurdle.control(reltol = 1e-15))
out$hurdle <- pair(avg_predictions(m, variables = list(mar = levels(bio$mar), fem = levels(bio$fem)), by = c("mar", "fem")))

# Directly standardised rates per 1,000: emmeans weights the rates of the standard's cells.
m <- pois(incidents ~ period + year + offset(log(service)), ships)
cells <- regrid(ref_grid(m, offset = log(1000)))
rates <- emmeans(cells, "period", weights = c(1, 4, 3, 2))
out$standardised <- list(estimate = summary(rates)$rate, se = summary(rates)$SE,
  difference_se = summary(pairs(rates))$SE)

belts <- load("seatbelts")
m <- pois(drivers ~ t + factor(month) + law, belts)
out$prevented <- pair(comparisons(m, variables = "law", newdata = subset(belts, law == 1),
  comparison = function(hi, lo) sum(lo - hi)))

set.seed(1)
panel <- expand.grid(year = 2013:2019, unit = 1:24)
panel <- transform(panel, treated = as.numeric(unit <= 10), start = c(2016, 2017, 9999)[unit %% 3 + 1])
panel$since <- ifelse(panel$start > 3000, -1000, panel$year - panel$start)
panel$y <- rpois(nrow(panel), exp(2 + rnorm(24, 0, 0.5)[panel$unit] - 0.3 * panel$treated * (panel$year > 2016)))
formulas <- c("y ~ i(year, treated, ref = 2016) | unit + year", "y ~ i(since, ref = c(-1, -1000)) | unit + year",
  "y ~ i(year, unit <= 10, 2016) | unit + year", "y ~ treated + i(year, treated, ref = 2016)",
  "y ~ i(year, treated)", "y ~ i(year)", "y ~ 0 + i(year, ref = 2016)",
  "y ~ i(year, treated, ref = 2016) + i(start, treated) | year")
out$panel <- as.list(panel)
out$events <- lapply(setNames(nm = formulas), function(text) {
  m <- fepois(as.formula(text), panel, vcov = "iid", ssc = ssc(K.adj = FALSE), glm.tol = 1e-12, fixef.tol = 1e-10)
  list(estimate = unname(coef(m)), se = unname(se(m)), loglik = as.numeric(logLik(m)))
})
write_json(out, "questions.json", auto_unbox = TRUE, digits = 11)
