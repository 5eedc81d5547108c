# Writes validation.json. Run it from this folder.
library(MASS); library(pscl); library(jsonlite)
load_data <- function(name) read.csv(sprintf("../../../src/countfit/datasets/%s.csv", name), stringsAsFactors = TRUE)
tight <- glm.control(1e-13, 200)

# Gini's index from all pairs of rows, which needs no sorting.
scores <- function(y, mean, logged, exposure = rep(1, length(y))) list(
  log_score = mean(logged),
  deviance = mean(poisson()$dev.resids(y, mean, 1)),
  actual_over_expected = sum(y) / sum(mean),
  gini = sum(outer(y, exposure) * sign(round(outer(mean / exposure, mean / exposure, "-"), 10))) / sum(y) / sum(exposure)
)
out <- list()

d <- load_data("fishing"); old <- d[c(TRUE, FALSE), ]; new <- d[seq(2, nrow(d), 2), ]
m <- glm.nb(totabund ~ depth_km + period + offset(log(sweptarea)), old, control = tight)
mu <- predict(m, new, type = "response")
out$negbin <- scores(new$totabund, mu, dnbinom(new$totabund, m$theta, mu = mu, log = TRUE), new$sweptarea)

d <- load_data("biochemists"); old <- d[c(TRUE, FALSE), ]; new <- d[seq(2, nrow(d), 2), ]
m <- hurdle(art ~ fem + ment | ment, old, reltol = 1e-14)
chances <- predict(m, new, type = "prob", at = 0:max(new$art))[cbind(seq_len(nrow(new)), new$art + 1)]
out$hurdle <- scores(new$art, predict(m, new), log(chances))

d <- load_data("ships"); d <- d[d$service > 0, ]
for (name in c("ship", "year")) d[[name]] <- relevel(d[[name]], names(which.max(tapply(d$service, d[[name]], sum))))
m <- glm(incidents ~ ship + year + offset(log(service)), poisson, d, control = tight)
limits <- exp(cbind(coef(m), confint.default(m)))
out$rates <- lapply(split(limits, rownames(limits)), identity)
out$exact <- poisson.test(sum(d$incidents[d$period == "p60"]), sum(fitted(m)[d$period == "p60"]))$conf.int[1:2]

# Leave out one ship type at a time, and give it the others' predictions in proportion to their service.
mu <- logged <- numeric(nrow(d))
for (level in levels(d$ship)) {
  rows <- d$ship == level; old <- droplevels(d[!rows, ])
  m <- glm(incidents ~ ship + period + offset(log(service)), poisson, old, control = tight)
  each <- sapply(levels(old$ship), function(known) predict(m, transform(d[rows, ], ship = known), type = "response"))
  shares <- tapply(old$service, old$ship, sum) / sum(old$service)
  mu[rows] <- each %*% shares
  logged[rows] <- log(matrix(dpois(d$incidents[rows], each), sum(rows)) %*% shares)
}
out$by_ship <- scores(d$incidents, mu, logged, d$service)

write_json(out, "validation.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
