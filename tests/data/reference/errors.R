# Writes errors.json: errors by sandwich, exact tests, and rates and zero parts by glm and pscl.
# Run from this folder: Rscript errors.R
suppressMessages({library(MASS); library(sandwich); library(pscl); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
tight <- glm.control(epsilon = 1e-13, maxit = 200)
errors <- function(v) unname(sqrt(diag(v)))
d <- read.csv("crossed.csv", stringsAsFactors = TRUE)
belts <- read.csv("../../../src/countfit/datasets/seatbelts.csv")

fits <- list(poisson = glm(y ~ x + f + offset(log(t)), poisson, d, control = tight),
             negbin = glm.nb(y ~ x + f + offset(log(t)), d, control = tight),
             binomial = glm(cbind(k, size - k) ~ x + f, binomial, d, control = tight))
clustered <- lapply(fits, function(m) list(
  two_way = errors(vcovCL(m, cluster = ~ a + b, type = "HC0")),
  pairs = errors(vcovCL(m, cluster = interaction(d$a, d$b, drop = TRUE), type = "HC0"))))

series <- glm(drivers ~ law + petrol, poisson, belts, control = tight)
panel <- transform(d, time = seq_along(y) %% 40)
pooled <- glm(y ~ x + f, poisson, panel, control = tight)
serial <- list(
  lags = lapply(c(`0` = 0, `3` = 3, `12` = 12), function(lag) errors(NeweyWest(series, lag = lag, prewhite = FALSE))),
  pooled = errors(vcovPL(pooled, cluster = seq_len(nrow(d)), order.by = panel$time, lag = 2, adjust = FALSE)))

exact <- lapply(list(c(3, 10, 10), c(5, 10, 30), c(8, 25, 10)), function(own) {
  test <- poisson.test(c(0, own[1]), own[3:2])
  list(events = own[1], exposure = own[2:3], p = test$p.value, upper = test$conf.int[2])
})

# Doll and Hill (1966): coronary deaths among British doctors.
doctors <- transform(boot::breslow[c("age", "smoke", "n", "y")], age = paste0(age, "s"))
rates <- glm(y ~ age + smoke + offset(log(n)), poisson, doctors, control = tight)
standardised <- sapply(0:1, function(level) sum(predict(rates, transform(doctors, smoke = level), "response")) / sum(doctors$n))

precise <- function(control) control(reltol = 1e-15, maxit = 5000)
zero_parts <- list(
  exposed = hurdle(y ~ x + offset(log(t)) | x + offset(log(t)), d, link = "cloglog", control = precise(hurdle.control)),
  count_only = hurdle(y ~ x + offset(log(t)) | x, d, control = precise(hurdle.control)),
  own_use = hurdle(y ~ x + offset(log(t)) | x + log(t), d, control = precise(hurdle.control)),
  inflated = zeroinfl(y ~ x + offset(log(t)) | 1 + offset(-log(t)), d, control = precise(zeroinfl.control)))
zero_parts <- lapply(zero_parts, function(m) list(coef = unname(coef(m)), loglik = m$loglik, zero = unname(predict(m, type = "prob")[1:3, 1])))

write_json(list(clustered = clustered, serial = serial, exact = exact, zero_parts = zero_parts,
                doctors = list(data = as.list(doctors), se = errors(vcov(rates)), standardised = standardised)),
           "errors.json", auto_unbox = TRUE, digits = NA)
