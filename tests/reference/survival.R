# Reference values for the time-to-event models. Run from this folder: Rscript survival.R
library(survival)
set.seed(20)
n <- 150
d <- data.frame(
  arm = sample(c("a", "b", "c"), n, TRUE), age = round(rnorm(n, 60, 9)), site = sample(c("x", "y", "z"), n, TRUE),
  pair = rep(1:50, each = 3), w = round(runif(n, 0.5, 3), 1)
)
life <- 20 * exp(0.5 * (d$arm == "b") - 0.02 * (d$age - 60)) * rweibull(n, 1.4)
watch <- runif(n, 8, 60)
d$time <- round(pmin(life, watch), 4)
d$event <- as.integer(life <= watch)
d$week <- ceiling(d$time / 3)
d$entry <- round(d$time * runif(n, 0, 0.8) * (runif(n) < 0.7), 4)
d$week_in <- floor(d$entry / 3)
kind <- ifelse(life < 5, "left", ifelse(life > 45, "right", ifelse(runif(n) < 0.3, "exact", "visit")))
d$lower <- ifelse(kind == "left", NA, ifelse(kind == "right", 45, ifelse(kind == "exact", round(life, 3), 5 * floor(life / 5))))
d$upper <- ifelse(kind == "left", 5, ifelse(kind == "right", NA, ifelse(kind == "exact", d$lower, d$lower + 5)))

summarised <- function(fit, loglik, kept = names(coef(fit))) {
  list(loglik = loglik, estimates = I(unname(coef(fit)[kept])), se = I(unname(sqrt(diag(vcov(fit)))[kept])))
}

parametric <- list()
responses <- list(right = "Surv(time, event)", interval = "Surv(lower, upper, type = 'interval2')")
for (family in c("exponential", "weibull", "lognormal", "loglogistic", "gaussian")) for (name in names(responses)) {
  fit <- survreg(as.formula(paste(responses[[name]], "~ arm + age")), d, dist = family,
                 control = survreg.control(rel.tolerance = 1e-13, maxiter = 100))
  parametric[[paste(family, name)]] <- c(summarised(fit, fit$loglik[2]), scale = fit$scale)
}
fit <- survreg(Surv(time, event) ~ arm + age + strata(site), d)
scales <- summarised(fit, fit$loglik[2])

# survreg has no delayed entry, so that likelihood is written out and maximised.
laws <- list(
  weibull = list(function(z) z - exp(z), function(z) -exp(z)),
  lognormal = list(function(z) dnorm(z, log = TRUE), function(z) pnorm(-z, log.p = TRUE)),
  loglogistic = list(function(z) dlogis(z, log = TRUE), function(z) plogis(-z, log.p = TRUE))
)
late <- lapply(laws, function(law) {
  x <- model.matrix(~arm, d)
  minus <- function(p) {
    z <- function(t) (log(t) - x %*% p[1:3]) / exp(p[4])
    -sum(ifelse(d$event == 1, law[[1]](z(d$time)) - p[4] - log(d$time), law[[2]](z(d$time))) - law[[2]](z(d$entry)))
  }
  best <- nlminb(c(3, 0, 0, 0), minus, control = list(rel.tol = 1e-14))
  list(loglik = -best$objective, estimates = best$par[1:3], se = sqrt(diag(solve(optimHess(best$par, minus))))[1:3])
})

formulas <- c(
  "Surv(time, event) ~ arm + age", "Surv(week, event) ~ arm + age", "Surv(week, event) ~ arm + age + strata(site)",
  "Surv(entry, time, event) ~ arm + age", "Surv(week_in, week, event) ~ arm + age + strata(site)",
  "Surv(week, event) ~ arm + age + strata(pair)", "Surv(week, event) ~ arm + offset(age / 50)"
)
exact <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
cox <- list()
for (formula in formulas) for (ties in c("efron", "breslow")) {
  fit <- coxph(as.formula(formula), d, ties = ties, control = exact, model = TRUE)
  weighted <- coxph(as.formula(formula), d, ties = ties, weights = w, cluster = seq_len(n), control = exact)
  cox[[length(cox) + 1]] <- c(summarised(fit, fit$loglik[2]), list(
    formula = formula, ties = ties, zph = unname(cox.zph(fit)$table[, "chisq"]),
    weighted = summarised(weighted, weighted$loglik[2]),
    without_first_ten = coxph(as.formula(formula), d[-(1:10), ], ties = ties, control = exact)$loglik[2]
  ))
}

# Survival at week 6, and its integral to week 9, for one kind of person at site y.
curves <- lapply(c(efron = "efron", breslow = "breslow"), function(ties) {
  fit <- coxph(Surv(week, event) ~ arm + age + strata(site), d, ties = ties, control = exact)
  curve <- survfit(fit, data.frame(arm = "b", age = 55, site = "y"))
  at <- summary(curve, times = 6)
  list(survival = at$surv, se = at$std.err, restricted_mean = unname(summary(curve, rmean = 9)$table["rmean"]))
})
km <- survfit(Surv(week_in, week, event) ~ 1, d[d$arm == "b", ])

jsonlite::write_json(list(
  versions = list(R = as.character(getRversion()), survival = as.character(packageVersion("survival"))),
  data = as.list(d), parametric = parametric, scales = scales, late = late, cox = cox, curves = curves,
  kaplan_meier = list(time = km$time[km$n.event > 0], survival = km$surv[km$n.event > 0])
), "survival.json", auto_unbox = TRUE, digits = 11, na = "null")
