# Reference values for generalised linear models, on simulated data: Rscript tests/reference/glm.R
suppressMessages({ library(MASS); library(splines); library(jsonlite); library(clubSandwich); library(numDeriv) })
set.seed(2027)
n <- 96
d <- data.frame(
  site = factor(rep(sprintf("s%02d", 1:16), times = c(rep(4, 8), rep(8, 8)))),
  arm = factor(sample(rep(c("a", "b", "c"), n / 3))), sex = factor(sample(c("f", "m"), n, TRUE)),
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), years = round(runif(n, 0.5, 3), 2), w = sample(1:4, n, TRUE)
)
eta <- 0.15 * d$x + 0.4 * (d$arm == "b") + 0.2 * d$z
d$normal <- round(5 + 2 * eta + rnorm(n), 3)
d$positive <- round(exp(eta) * rgamma(n, 6, 6), 3)
d$binary <- rbinom(n, 1, plogis(eta - 0.9 + rnorm(16, 0, 0.7)[d$site]))
d$hits <- rbinom(n, 12, plogis(eta - 1.5)); d$misses <- 12 - d$hits
d$count <- rpois(n, d$years * exp(eta + 0.5))
d$spread <- rnbinom(n, mu = exp(eta + 1), size = 2)
control <- glm.control(epsilon = 1e-13, maxit = 200)

# logLik() of a gamma fit does not use the maximum-likelihood shape.
true_loglik <- function(m) {
  if (m$family$family != "Gamma") return(as.numeric(logLik(m)))
  shape <- gamma.shape(m, it.lim = 100, eps.max = 1e-12)$alpha * m$prior.weights
  sum(dgamma(m$y, shape, shape / fitted(m), log = TRUE))
}
case <- function(family, link, response, small, large, precision = NULL) {
  fit <- function(right, data = d) {
    f <- as.formula(paste(response, "~", right)); data$weight <- if (is.null(precision)) 1 else data[[precision]]
    if (family == "negative_binomial") return(do.call(glm.nb, list(f, data, link = link, control = glm.control(1e-11, 200))))
    name <- c(gamma = "Gamma", inverse_gaussian = "inverse.gaussian")[family]
    do.call(glm, list(f, get(if (is.na(name)) family else name)(link = link), data, weights = quote(weight), control = control))
  }
  m0 <- fit(small); m1 <- fit(large); quasi <- startsWith(family, "quasi")
  average <- function(beta, level) {
    new <- transform(d, arm = factor(level, levels(d$arm)))
    frame <- model.frame(delete.response(terms(m1)), new)
    offset <- model.offset(frame); if (is.null(offset)) offset <- 0
    mean(m1$family$linkinv(drop(model.matrix(delete.response(terms(m1)), frame) %*% beta) + offset))
  }
  delta <- function(g) { slope <- grad(g, coef(m1)); list(estimate = g(coef(m1)), se = sqrt(drop(slope %*% vcov(m1) %*% slope))) }
  tested <- setdiff(names(coef(m1)), names(coef(m0))); b <- coef(m1)[tested]
  fixed_scale <- family %in% c("binomial", "poisson")
  list(
    family = family, link = link, precision = precision, small = paste(response, "~", small), large = paste(response, "~", large),
    loglik = if (!quasi) c(true_loglik(m0), true_loglik(m1)), deviance = c(deviance(m0), deviance(m1)),
    df = m0$df.residual - m1$df.residual, estimate = unname(coef(m1)), se = unname(sqrt(diag(vcov(m1)))),
    wald = if (all(names(coef(m0)) %in% names(coef(m1)))) drop(b %*% solve(vcov(m1)[tested, tested], b)),
    score = if (fixed_scale) anova(m0, m1, test = "Rao")$Rao[2],
    f_p = if (!fixed_scale && family != "negative_binomial") anova(m0, m1, test = "F")$`Pr(>F)`[2],
    profile = if (fixed_scale) unname(suppressMessages(confint(profile(m1, "armb", del = 0.05, maxsteps = 100), "armb"))),
    difference = delta(function(beta) average(beta, "b") - average(beta, "a")),
    log_ratio = delta(function(beta) log(average(beta, "b") / average(beta, "a"))),
    g2_without_7 = if (!quasi && !grepl("ns|bs", large)) 2 * (true_loglik(fit(large, d[-7, ])) - true_loglik(fit(small, d[-7, ])))
  )
}
cases <- list(
  gaussian = case("gaussian", "identity", "normal", "x + sex", "x + sex + arm"),
  gaussian_log = case("gaussian", "log", "normal", "x", "x + arm"),
  gaussian_precision = case("gaussian", "identity", "normal", "x", "x + arm", "w"),
  natural_spline = case("gaussian", "identity", "normal", "x + arm", "ns(x, df=4) + arm"),
  b_spline = case("gaussian", "identity", "normal", "poly(x, 2) + arm", "bs(x, df=5) + arm"),
  polynomial = case("gaussian", "identity", "normal", "scale(z) + arm", "poly(z, 3) + arm"),
  logit = case("binomial", "logit", "binary", "x + sex", "x + sex * arm"),
  probit = case("binomial", "probit", "binary", "x", "x + arm"),
  cloglog = case("binomial", "cloglog", "cbind(hits, misses)", "log(x)", "log(x) + arm"),
  poisson = case("poisson", "log", "count", "x + offset(log(years))", "x + arm + offset(log(years))"),
  poisson_sqrt = case("poisson", "sqrt", "count", "x + years", "x + years + arm"),
  negative_binomial = case("negative_binomial", "log", "spread", "x", "x + arm"),
  gamma = case("gamma", "log", "positive", "x", "x + arm"),
  gamma_inverse = case("gamma", "inverse", "positive", "x", "x + arm", "w"),
  inverse_gaussian = case("inverse_gaussian", "log", "positive", "x", "x + arm"),
  quasipoisson = case("quasipoisson", "log", "spread", "x", "x + arm"),
  quasibinomial = case("quasibinomial", "logit", "cbind(hits, misses)", "x", "x + arm")
)

clustered <- lm(normal ~ x + arm, d); v <- vcovCR(clustered, d$site, "CR2")
joint <- Wald_test(clustered, constrain_zero(3:4), v, test = "HTZ"); single <- conf_int(clustered, v)
robust <- list(f = joint$Fstat, df2 = joint$df_denom, p = joint$p_val, se = single$SE, lower = single$CI_L)

packages <- c("MASS", "clubSandwich", "numDeriv")
versions <- c(list(R = as.character(getRversion())), sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE))
write_json(list(versions = versions, data = as.list(d), cases = cases, robust = robust),
  "tests/reference/glm.json", auto_unbox = TRUE, digits = 12, null = "null")
