# Reference fits for zero-modified, beta, dispersion, categorical, change-point and mixture models, on simulated data.
# Usage: Rscript families.R [FILE [SETS]]. With more sets, FAMILIES_REFERENCE=FILE runs the tests on that file.
suppressMessages({library(glmmTMB); library(pscl); library(ordinal); library(nnet); library(mclust); library(jsonlite)})
arguments <- commandArgs(TRUE)
file <- if (length(arguments) > 0) arguments[1] else "families.json"
sets <- if (length(arguments) > 1) as.integer(arguments[2]) else 1

covariates <- function(n) data.frame(x = round(rnorm(n), 2), g = sample(c("a", "b"), n, TRUE), w = sample(1:3, n, TRUE))
line <- function(d, intercept, size = 0.4) intercept + rnorm(1, 0, size) * d$x + rnorm(1, 0, size) * (d$g == "b")
renamed <- function(values, prefix = "") {
  names(values) <- paste0(prefix, sub("^gb$", "g[b]", sub("(Intercept)", "Intercept", names(values), fixed = TRUE)))
  as.list(values)
}
record <- function(model, d, loglik, table = NULL, ...) {
  list(model = model, data = d, loglik = as.numeric(loglik), estimate = if (length(table)) renamed(table[, 1]),
       se = if (length(table)) renamed(table[, 2]), ...)
}
counts <- function(d, family) {
  mu <- exp(line(d, 1.2)) * d$w
  if (family == "poisson") rpois(nrow(d), mu) else rnbinom(nrow(d), size = runif(1, 1, 4), mu = mu)
}

two_part <- function(key, family) function(n) {
  d <- covariates(n)
  d$y <- counts(d, family) * rbinom(n, 1, plogis(line(d, 0.8)))
  fit <- (if (key == "hurdle") hurdle else zeroinfl)(
    y ~ x + g + offset(log(w)) | x, d, dist = if (family == "poisson") "poisson" else "negbin", reltol = 1e-14)
  tables <- coef(summary(fit))
  # pscl's hurdle gives the odds of a positive count.
  if (key == "hurdle") tables$zero[, 1] <- -tables$zero[, 1]
  rownames(tables$zero) <- c("zero:Intercept", "zero:x")
  model <- setNames(list(family, "y ~ x + g + offset(log(w))", "~ x"), c("family", "formula", key))
  record(model, d, logLik(fit), rbind(tables$count[1:3, ], tables$zero), mean = mean(predict(fit)))
}
by_glmmtmb <- function(model, family, draw, formula = y ~ x + g, ...) function(n) {
  d <- covariates(n)
  d$y <- signif(draw(d), 5)
  if (!is.null(model$truncated)) d <- d[d$y > 0, ]
  fit <- glmmTMB(formula, d, family, ...)
  record(c(model, formula = deparse(formula)), d, logLik(fit), coef(summary(fit))$cond,
         mean = mean(predict(fit, type = "response")))
}
shares <- function(d) {
  mu <- plogis(line(d, -0.3)); precision <- exp(line(d, 2.5))
  pmin(pmax(rbeta(nrow(d), mu * precision, (1 - mu) * precision), 1e-4), 1 - 1e-4)
}
cumulative <- function(link) function(n) {
  d <- covariates(n)
  d$y <- findInterval(line(d, 0, 0.8) + rlogis(n), c(-1.5, -0.2, 0.5, 1.8))
  fit <- clm(factor(y) ~ x + g, data = d, link = link)
  table <- coef(summary(fit))
  rownames(table)[seq_along(fit$alpha)] <- paste0("threshold:", names(fit$alpha))
  record(list(family = "ordinal", formula = "y ~ x + g", link = link), d, logLik(fit), table)
}
unordered <- function(n) {
  d <- covariates(n)
  d$y <- c("k", "l", "m", "n")[max.col(replicate(4, line(d, 0) - log(rexp(n))))]
  fit <- multinom(y ~ x + g, d, trace = FALSE, reltol = 1e-14, maxit = 1000)
  table <- cbind(c(t(coef(fit))), c(t(summary(fit)$standard.errors)))
  rownames(table) <- paste0(rep(rownames(coef(fit)), each = 3), ":", c("Intercept", "x", "g[b]"))
  record(list(family = "multinomial", formula = "y ~ x + g"), d, logLik(fit), table)
}
# Every value of x is tried as the change point, and every gap between two is searched.
bent <- function(family, draw) function(n) {
  d <- covariates(n %/% 2)
  d$y <- signif(draw(line(d, 0.3) + rnorm(1, 0, 0.7) * pmax(d$x - 0.3, 0)), 5)
  at <- function(point) as.numeric(logLik(glm(y ~ x + g + pmax(x - point, 0), family, d, epsilon = 1e-12, maxit = 100)))
  knots <- sort(unique(d$x))
  knots <- knots[2:(length(knots) - 1)]
  heights <- sapply(knots, at)
  gaps <- which(pmax(heights[-1], heights[-length(knots)]) > max(heights) - 0.5)
  inner <- sapply(gaps, function(k) optimize(at, knots[k + 0:1], maximum = TRUE, tol = 1e-6)$objective)
  record(list(family = family, formula = "y ~ x + g + changepoint(x)"), d, max(heights, inner))
}
# The best of many runs of mclust's EM, among those within the bound on the ratio of variances.
normal_mixture <- function(k, shared) function(n) {
  d <- data.frame(y = round(rnorm(n, sample(k, n, TRUE, runif(k) + 0.3) * runif(1, 1.5, 4)), 3))
  heights <- replicate(40, {
    near <- max.col(-abs(outer(d$y, sample(d$y, k), "-")), "first")
    fit <- (if (shared) meE else meV)(d$y, unmap(near, 1:k), control = emControl(tol = 1e-11))
    variances <- fit$parameters$variance$sigmasq
    if (isTRUE(max(variances) < 100 * min(variances))) fit$loglik else NA
  })
  model <- list(family = "gaussian", formula = "y ~ 1", components = k, shared_dispersion = shared)
  record(model, d, max(heights, na.rm = TRUE), at_least = !shared)
}
# The best of many direct maximisations.
poisson_mixture <- function(n) {
  d <- covariates(n)
  d$y <- rpois(n, exp(ifelse(runif(n) < 0.4, line(d, 0.5), line(d, 2))))
  loss <- function(p) -sum(log(plogis(p[5]) * dpois(d$y, exp(p[1] + p[2] * d$x)) + plogis(-p[5]) * dpois(d$y, exp(p[3] + p[4] * d$x))))
  heights <- replicate(30, -nlminb(rnorm(5, c(1, 0, 1, 0, 0), 0.6), loss)$objective)
  record(list(family = "poisson", formula = "y ~ x", components = 2), d, max(heights))
}

cases <- list(
  inflated_poisson = two_part("zero_inflation", "poisson"),
  inflated_negative_binomial = two_part("zero_inflation", "negative_binomial"),
  hurdle_poisson = two_part("hurdle", "poisson"),
  hurdle_negative_binomial = two_part("hurdle", "negative_binomial"),
  inflated_binomial = by_glmmtmb(list(family = "binomial", zero_inflation = "~ 1"), binomial,
    function(d) rbinom(nrow(d), 8, plogis(line(d, 0))) * rbinom(nrow(d), 1, 0.7), cbind(y, 8 - y) ~ x + g, ziformula = ~1),
  truncated_poisson = by_glmmtmb(list(family = "poisson", truncated = "zero"), truncated_poisson, function(d) counts(d, "poisson") %/% 3),
  truncated_negative_binomial = by_glmmtmb(list(family = "negative_binomial", truncated = "zero"), truncated_nbinom2, function(d) counts(d, "nb")),
  beta = by_glmmtmb(list(family = "beta"), beta_family(), shares),
  beta_cloglog_dispersion = by_glmmtmb(list(family = "beta", link = "cloglog", dispersion = "~ x"), beta_family("cloglog"), shares, dispformula = ~x),
  dispersion_gaussian = by_glmmtmb(list(family = "gaussian", dispersion = "~ x + g"), gaussian,
    function(d) rnorm(nrow(d), line(d, 5), exp(line(d, 0))), dispformula = ~ x + g),
  dispersion_gamma = by_glmmtmb(list(family = "gamma", dispersion = "~ g"), Gamma("log"),
    function(d) exp(line(d, 1)) * rgamma(nrow(d), 2 + 3 * (d$g == "b")), dispformula = ~g),
  dispersion_negative_binomial = by_glmmtmb(list(family = "negative_binomial", dispersion = "~ x"), nbinom2, function(d) counts(d, "nb"), dispformula = ~x),
  ordinal_logit = cumulative("logit"), ordinal_probit = cumulative("probit"), ordinal_cloglog = cumulative("cloglog"),
  multinomial = unordered,
  bent_gaussian = bent("gaussian", function(eta) rnorm(length(eta), eta)),
  bent_poisson = bent("poisson", function(eta) rpois(length(eta), exp(1 + eta))),
  bent_binomial = bent("binomial", function(eta) rbinom(length(eta), 1, plogis(eta))),
  mixture_shared = normal_mixture(2, TRUE), mixture_three = normal_mixture(3, TRUE), mixture_unequal = normal_mixture(2, FALSE),
  mixture_poisson = poisson_mixture
)

fits <- list()
for (set in seq_len(sets)) for (name in names(cases)) {
  set.seed(100 * set + match(name, names(cases)))
  fits[[paste0(name, "_", set)]] <- suppressWarnings(cases[[name]](if (set == 1) 120 else sample(60:200, 1)))
}
packages <- c("base", "glmmTMB", "pscl", "ordinal", "nnet", "mclust")
versions <- sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, fits = fits), file, dataframe = "columns", auto_unbox = TRUE, digits = 10, null = "null", na = "null")
