# Writes groups.json: predicted effects, intervals and tests by glmmTMB, and smooths' tests by mgcv.
# Run from this folder: Rscript groups.R
suppressMessages({library(glmmTMB); library(mgcv); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
load <- function(name) read.csv(paste0("../../../src/countfit/datasets/", name, ".csv"), stringsAsFactors = TRUE)
gain <- function(large, small) 2 * as.numeric(logLik(large) - logLik(small))

slopes <- glmmTMB(y ~ period + treated_period + (1 + period | subject), load("epilepsy"), poisson)
effects <- head(ranef(slopes)$cond$subject, 6)
seizures <- list(subjects = rownames(effects), intercepts = effects[[1]], slopes = effects[[2]],
                 slope_statistic = gain(slopes, update(slopes, . ~ period + treated_period + (1 | subject))))

d <- load("salamanders")
crossed <- glmmTMB(count ~ mined + (1 | site) + (1 | spp), d, poisson)
null <- update(crossed, . ~ . - mined)
species <- ranef(crossed)$cond$spp
salamanders <- list(
  species = as.list(setNames(species[[1]], rownames(species))),
  profile = unname(exp(confint(crossed, parm = "theta_", method = "uniroot")[, 1:2])),
  statistics = c(gain(crossed, update(crossed, . ~ mined + (1 | spp))), gain(crossed, update(crossed, . ~ mined + (1 | site)))),
  mined_statistic = gain(crossed, null), aic = c(AIC(null), AIC(crossed)))

belts <- load("seatbelts")
vans <- gam(van ~ law + s(t, bs = "cr") + s(petrol, k = 5, bs = "cr"), poisson, belts, method = "REML")
drivers <- gam(drivers ~ s(t, bs = "cr"), nb(), belts, method = "REML")
beyond <- c(-40, -20, 0, 200, 230, 260)
totals <- gam(cbind(k, size - k) ~ f + s(x, bs = "cr"), binomial, read.csv("crossed.csv"), method = "REML")
by_number <- gam(drivers ~ s(month, k = 6, bs = "cr") + s(t, by = petrol, k = 6, bs = "cr"), nb(), belts, method = "REML")
smooths <- list(vans = list(edf = unname(summary(vans)$edf), p = unname(summary(vans)$s.pv)),
                beyond = list(t = beyond, link = as.numeric(predict(drivers, data.frame(t = beyond)))),
                totals = list(edf = sum(totals$edf), fitted = unname(head(fitted(totals), 5))),
                by_number = list(edf = sum(by_number$edf), fitted = unname(head(fitted(by_number), 5))))

write_json(list(seizures = seizures, salamanders = salamanders, smooths = smooths), "groups.json", auto_unbox = TRUE, digits = NA)
