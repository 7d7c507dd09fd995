# Reference values for random effects and residual correlation. Run from this folder: Rscript mixed.R
suppressMessages({
  library(lmerTest)
  library(glmmTMB)
  library(nlme)
})
set.seed(6)
d <- expand.grid(visit = 1:4, patient = 1:36)
d$site <- (d$patient - 1) %/% 4
d$arm <- c("a", "b", "c")[d$patient %% 3 + 1]
d$rater <- sample(6, nrow(d), TRUE)
d$x <- round(rnorm(nrow(d)), 2)
d$w <- round(runif(nrow(d), 0.5, 2), 1)
d <- d[runif(nrow(d)) > 0.06 * (d$visit - 1), ]
d$week <- c(0, 2, 4, 8)[d$visit]
d$stage <- paste0("v", d$visit)
eta <- 0.4 * (d$arm == "b") + 0.3 * d$x + rnorm(36, 0, 0.7)[d$patient] + rnorm(36, 0, 0.4)[d$patient] * d$x +
  rnorm(9, 0, 0.6)[d$site + 1] + rnorm(6, 0, 0.4)[d$rater]
d$y <- round(rnorm(nrow(d), eta, 0.4 + 0.1 * d$visit), 3)
d$event <- rbinom(nrow(d), 1, plogis(1.5 * eta))
d$count <- rnbinom(nrow(d), mu = exp(1.5 + eta), size = 4)
d$cost <- round(rgamma(nrow(d), 5, 5 / exp(eta)), 4)
d <- d[sample(nrow(d)), ]
rownames(d) <- NULL

# lme4 and nlme leave half the log determinant of X'X out of the restricted log-likelihood.
contrast_constant <- function(X, reml) if (reml) determinant(crossprod(X))$modulus[1] / 2 else 0
deviations <- function(parts) lapply(parts, function(part) I(unname(attr(part, "stddev"))))
record <- function(formula, keys, loglik, estimates, covariance, ...) {
  list(formula = formula, keys = keys, loglik = as.numeric(loglik), estimates = I(unname(estimates)),
       se = I(unname(sqrt(diag(as.matrix(covariance))))), ...)
}

linear <- function(random, reml, precision = FALSE) {
  formula <- paste("y ~ arm + x +", random)
  d$weight <- if (precision) d$w else 1
  fit <- lmer(formula, d, REML = reml, weights = weight,
              control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11)))
  keys <- c(list(family = "gaussian", estimation = if (reml) "reml" else "ml"), if (precision) list(precision = "w"))
  effects <- as.data.frame(ranef(fit, condVar = TRUE))
  last <- effects[effects$grpvar == tail(effects$grpvar, 1) & effects$term == "(Intercept)", ]
  record(formula, keys, logLik(fit) + contrast_constant(getME(fit, "X"), reml), fixef(fit), vcov(fit),
         sd = I(sort(unname(unlist(deviations(VarCorr(fit)))))), df = I(unname(coef(summary(fit))[, "df"])),
         arm = as.list(contest(fit, diag(4)[2:3, ])[c("F value", "DenDF")]),
         group = as.character(last$grpvar[1]), modes = sort(last$condval), errors = last$condsd[order(last$condval)])
}
structures <- c("(1 | patient)", "(1 + x | patient)", "(1 | patient) + (0 + x | patient)",
                "(1 | patient) + (1 | site)", "(1 + x | patient) + (1 | rater) + (1 | site)")
gaussian_fits <- c(lapply(structures, linear, FALSE), lapply(structures, linear, TRUE), list(linear(structures[2], TRUE, TRUE)))

laplace <- function(formula, name, family, dispersion = NULL) {
  fit <- glmmTMB(as.formula(formula), d, family, dispformula = as.formula(if (is.null(dispersion)) "~1" else dispersion))
  keys <- c(list(family = name, link = family$link, quadrature = 1), if (!is.null(dispersion)) list(dispersion = dispersion))
  record(formula, keys, logLik(fit), fixef(fit)$cond, vcov(fit)$cond)
}
quadrature <- function(formula, family) {
  fit <- glmer(formula, d, family, nAGQ = 25, control = glmerControl("bobyqa", tolPwrss = 1e-13))
  saturated <- if (family == "poisson") sum(dpois(d$count, d$count, log = TRUE)) else 0
  record(formula, list(family = family), logLik(fit) + saturated, fixef(fit), vcov(fit))
}
generalised <- list(
  laplace("event ~ arm + x + (1 | patient)", "binomial", binomial()),
  laplace("event ~ arm + x + (1 | patient)", "binomial", binomial("probit")),
  laplace("count ~ arm + x + (0 + x | patient)", "poisson", poisson()),
  laplace("count ~ arm + x + (1 + x | patient) + (1 | rater)", "poisson", poisson()),
  laplace("count ~ arm + x + (1 | patient)", "negative_binomial", nbinom2(), "~ x"),
  laplace("count ~ arm + x + (1 | site/patient)", "negative_binomial", nbinom2()),
  laplace("cost ~ arm + x + (1 + x | patient)", "gamma", Gamma("log")),
  quadrature("event ~ arm + x + (1 | patient)", "binomial"),
  quadrature("count ~ arm + x + (1 | patient)", "poisson")
)

correlated <- function(keys, correlation, reml, weights = NULL) {
  fit <- gls(y ~ arm + x, d[order(d$patient, d$visit), ], correlation = correlation, weights = weights,
             method = if (reml) "REML" else "ML")
  # By ML, gls scales the covariance by n / (n - p).
  covariance <- vcov(fit) * if (reml) 1 else 1 - 4 / nrow(d)
  rho <- if (is.null(correlation)) numeric() else coef(fit$modelStruct$corStruct, unconstrained = FALSE)
  record("y ~ arm + x", c(list(family = "gaussian", estimation = if (reml) "reml" else "ml"), keys),
         logLik(fit) + contrast_constant(model.matrix(~ arm + x, d), reml), coef(fit), covariance, rho = I(unname(rho)))
}
form <- function(...) list(correlation = list(...))
by_visit <- varIdent(form = ~ 1 | stage)
residual <- list(correlated(NULL, NULL, TRUE), correlated(list(dispersion = "~ stage"), NULL, TRUE, by_visit))
for (reml in c(FALSE, TRUE)) residual <- c(residual, list(
  correlated(form(type = "unstructured", time = "stage"), corSymm(form = ~ visit | patient), reml, by_visit),
  correlated(form(type = "exchangeable"), corCompSymm(form = ~ 1 | patient), reml),
  correlated(form(type = "ar1", time = "stage"), corAR1(form = ~ visit | patient), reml),
  correlated(c(form(type = "ar1", time = "week"), dispersion = "~ stage"), corAR1(0.5, ~ I(week / 2) | patient), reml, by_visit)
))

versions <- lapply(c(lme4 = "lme4", lmerTest = "lmerTest", glmmTMB = "glmmTMB", nlme = "nlme"),
                   function(name) as.character(packageVersion(name)))
jsonlite::write_json(
  list(versions = c(R = as.character(getRversion()), versions), data = d, linear = gaussian_fits,
       generalised = generalised, correlated = residual),
  "mixed.json", dataframe = "columns", auto_unbox = TRUE, digits = 9
)
