# Writes terms.json: a small table, and what R makes of formulas on it. Run from this folder: Rscript terms.R
# For a wider comparison, `Rscript terms.R 1000 wide.json` adds that many random formulas, and
# `TERMS=wide.json pytest tests/test_terms.py` checks them.
suppressMessages({library(splines); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
Sys.setenv(TZ = "UTC")
options(contrasts = c("contr.treatment", "contr.treatment"))  # for ordered factors too
given <- commandArgs(TRUE)
set.seed(7)

n <- 61
draw <- function(values) sample(rep_len(values, n))
d <- data.frame(
  y = rpois(n, 6), x = round(rnorm(n), 2), u = round(runif(n, 0.5, 9), 2), k = draw(0:5),
  age = sample(0:90, n, TRUE), dose = draw(c(0, 5, 10, 100, 1000)), tie = draw(c(0.15, 0.25, 0.35, 2.5, -0.45, 1.15)),
  f = draw(c("a", "b", "c")), g = draw(c("no", "yes")), b = draw(c(TRUE, FALSE)),
  grade = factor(draw(c("low", "mid", "top")), c("low", "mid", "high", "top"), ordered = TRUE),
  before = factor(draw(c("low", "mid", "high")), c("low", "mid", "high", "top"), ordered = TRUE),
  size = factor(draw(c(30, 10, 20)), c(30, 10, 20)), day = as.Date("2020-01-01") + sample(0:400, n)
)
d$end <- d$day + sample(1:60, n, TRUE)
d$time <- as.POSIXct("2020-01-01", tz = "UTC") + sample(1e7, n)

sides <- readLines("terms.txt")
sides <- sides[nzchar(sides) & !startsWith(sides, "#")]

pick <- function(...) { choices <- c(...); choices[sample(length(choices), 1)] }
fill <- function(template, depth) {
  # <n>, <l> and <f> stand for a random number, logical value and factor.
  while (grepl("<[nlf]>", template)) {
    kind <- regmatches(template, regexpr("<[nlf]>", template))
    template <- sub(kind, expression_of(kind, depth - 1), template, fixed = TRUE)
  }
  template
}
leaves <- list(
  "<n>" = c("x", "u", "k", "age", "dose", "tie", "as.numeric(grade)", "as.integer(size)", "as.numeric(day - min(day))"),
  "<l>" = c("b", "x > 0", "k %in% c(1:2, 5)", "f == 'a'", "b == 'TRUE'", "grade >= 'mid'", "day < '2020-06-01'",
            "size != 10", "grade > before", "k == '2'", "g %in% 'no'"),
  "<f>" = c("f", "g", "grade", "size", "factor(k)", "factor(b)", "factor(dose)")
)
branches <- list(
  "<n>" = c("<n> + <n>", "<n> - 2 * <n>", "-<n>^2", "(<n>) / 4", "(<n>) %% 3", "(<n>) %/% 2", "2^-(<l>)", "(<l>) * <n>",
            "log(abs(<n>) + 1, 2)", "round(<n>, 1)", "round(<n>)", "pmin(<n>, <n>, 3)", "sin(2 * pi * <n> / 13)",
            "ifelse(<l>, <n>, <n>)", "<n> - median(<n>)", "<n> / max(u)", "<n> - quantile(<n>, 0.3)", "as.numeric(<l>)",
            "as.numeric(factor(<f>))", "as.integer(as.factor(<f>))", "c(scale(<n>))", "cut(<n>, 4, labels = FALSE)"),
  "<l>" = c("<n> > median(<n>)", "<n> <= <n>", "<l> & <l>", "<l> | <l>", "!<l>", "(<l>) == (<l>)", "round(<n>) %in% -1:3",
            "(<l>) == T", "<f> %in% c('a', 'no', 10, 'TRUE')"),
  "<f>" = c("cut(<n>, 3)", "cut(<n>, c(-Inf, 1, 4, Inf), right = F)", "ifelse(<l>, 'on', 'off')", "interaction(<f>, <l>)",
            "cut(<n>, c(-Inf, median(<n>), Inf), c('lo', 'hi'))", "paste(<f>, <l>)", "relevel(factor(<f>, ordered = F), 2)",
            "factor(<l>, labels = c('n', 'y'))", "factor(<l>, c(TRUE, FALSE))", "as.character(<f>)")
)
expression_of <- function(kind, depth) {
  if (depth <= 0 || runif(1) < 0.3) pick(leaves[[kind]]) else fill(pick(branches[[kind]]), depth)
}
term <- function() fill(pick("I(<n>)", "I(<n>)", "I(<l>)", "<f>", "<f>", "poly(<n>, 2)", "ns(<n>, 2)", "bs(u, 4)"), 3)
random_side <- function() {
  shape <- pick("%s", "%s", "%s", "%s + %s", "%s * %s", "%s:%s", "0 + %s + %s", "%s / %s", "%s %%in%% %s", "(%s + %s)^2 - 1")
  suppressWarnings(sprintf(shape, term(), term()))
}

describe <- function(side) tryCatch({
  # The model frame keeps every row, so that a formula that gives NA fails.
  frame <- model.frame(as.formula(paste("y ~", side)), d, na.action = na.fail, drop.unused.levels = TRUE)
  stopifnot(sapply(frame, function(v) !is.logical(v) || (any(v) && !all(v))))  # countfit refuses one level
  m <- lm(frame)
  list(formula = paste("y ~", side), coef = I(unname(coef(m))), fitted = unname(fitted(m)[c(1, 2, n)]),
       levels = I(if (ncol(frame) == 2 && length(m$xlevels)) m$xlevels[[1]] else character()))
}, error = function(e) NULL)
cases <- lapply(sides, describe)
if (any(failed <- sapply(cases, is.null))) stop("R refuses: ", paste(sides[failed], collapse = "\n"))
while (length(given) && length(cases) < length(sides) + as.integer(given[1])) {
  side <- random_side()
  if (!side %in% sapply(cases, function(case) substring(case$formula, 5))) cases <- c(cases, Filter(length, list(describe(side))))
}

json <- function(value) toJSON(value, auto_unbox = TRUE, digits = I(12), na = "null", dataframe = "columns")
writeLines(c(paste0('{"data": ', json(d), ', "cases": ['), paste(sapply(cases, json), collapse = ",\n"), "]}"),
           if (length(given)) given[2] else "terms.json")
