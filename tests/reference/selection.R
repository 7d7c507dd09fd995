# Reference values for searches, term tables, Vuong's tests and prediction. Run from this folder: Rscript selection.R
suppressMessages({library(splines); library(lme4); library(survival)})
set.seed(44)
made <- function(n) {
  d <- data.frame(id = rep(seq_len(n / 4), each = 4), x = round(rnorm(n), 3), w = round(rnorm(n), 3),
                  a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("u", "v"), n, TRUE), sw = sample(1:4, n, TRUE))
  d$z <- round(0.7 * d$x + rnorm(n, sd = 0.7), 3)
  d$total <- d$x + d$w
  d$year <- 2000 + sample(-3:3, n, TRUE)
  d$fold <- d$id %% 4 + 1
  eta <- 0.8 * d$x + 0.7 * (d$a == "q") + 0.7 * d$w * (d$b == "v")
  d$y <- round(eta + rnorm(n), 3)
  d$size <- round(exp(d$y / 2), 3)
  d$event <- rbinom(n, 1, plogis(eta))
  d$grouped <- round(d$y + rnorm(n / 4)[d$id], 3)
  d$time <- round(rexp(n, exp(eta)), 5)
  d
}
d <- made(160)
outside <- made(80)

search <- function(family, lower, upper, direction, criterion) {
  fit <- function(text) if (family == "cox") do.call(coxph, list(as.formula(text), quote(d))) else
    do.call(glm, list(as.formula(text), family, quote(d)))
  start <- fit(if (direction == "forward") lower else upper)
  chosen <- step(start, list(lower = as.formula(lower), upper = as.formula(upper)), direction = direction,
                 k = if (criterion == "aic") 2 else log(nobs(start)), trace = 0)
  list(family = family, lower = lower, upper = upper, direction = direction, criterion = criterion,
       selected = I(attr(terms(chosen), "term.labels")), moves = I(trimws(chosen$anova$Step[-1])),
       g2 = 2 * as.numeric(logLik(chosen) - logLik(fit(lower))))
}
scopes <- list(
  c("binomial", "event ~ 1", "event ~ x + z + a + w * b"),
  c("gaussian", "y ~ z", "y ~ z + (x + a + w + b)^2"),
  c("gaussian", "y ~ 1", "y ~ x + w + total + z + year"),  # one term follows from two others
  c("gaussian", "y ~ x", "y ~ x + w + a:b + a:factor(fold)"),  # a term's coding changes when the other leaves
  c("gaussian", "y ~ 0 + x", "y ~ 0 + x + b + a + z"),
  c("cox", "Surv(time, event) ~ 1", "Surv(time, event) ~ x + z + a + w * b")
)
searches <- list()
for (s in scopes) for (direction in c("backward", "forward", "both")) for (criterion in c("aic", "bic"))
  searches[[length(searches) + 1]] <- search(s[1], s[2], s[3], direction, criterion)

logistic <- function(text, data = d, ...) glm(as.formula(text), binomial, data, control = list(epsilon = 1e-13), ...)
full <- logistic("event ~ z + x + w * b")
tables <- list(
  sequential = as.list(setNames(anova(full)$Deviance[-1], rownames(anova(full))[-1])),
  marginal = c(as.list(setNames(drop1(full)$Deviance[-1] - deviance(full), rownames(drop1(full))[-1])),
               w = deviance(logistic("event ~ z + x + b")) - deviance(logistic("event ~ z + x + w + b")))
)
rivals <- lapply(c(first = "event ~ x + w", second = "event ~ z + w + a", third = "event ~ x + a"), logistic)
candidates <- list(aic = lapply(rivals, AIC), bic = lapply(rivals, BIC))

# Vuong's statistics by unit, with his matrix W written out and Imhof's integral for its law.
vuong <- function(unit) {
  density <- lapply(rivals[1:2], function(fit) rowsum(dbinom(d$event, 1, fitted(fit), log = TRUE), unit))
  gain <- density[[2]] - density[[1]]
  score <- lapply(rivals[1:2], function(fit) rowsum(model.matrix(fit) * (d$event - fitted(fit)), unit))
  part <- function(i, j) crossprod(score[[i]], score[[j]]) %*% vcov(rivals[[j]])
  weights <- Re(eigen(rbind(cbind(part(1, 1), part(1, 2)), cbind(-part(2, 1), -part(2, 2))))$values)^2
  squares <- sum((gain - mean(gain))^2)
  integrand <- Vectorize(function(u) sin(sum(atan(weights * u)) / 2 - squares * u / 2) / u / prod(1 + weights^2 * u^2)^0.25)
  se <- sqrt(length(gain)) * sd(gain)
  list(z = sum(gain) / se, z_aic = (sum(gain) - 2) / se, z_bic = (sum(gain) - log(nrow(d))) / se, variance = var(gain)[1],
       variance_p = 0.5 + integrate(integrand, 0, 200, subdivisions = 1e5, rel.tol = 1e-8)$value / pi)
}

# Each scorer takes training and test rows to the test rows' log densities.
binary <- function(text, weighted = FALSE) function(train, test) {
  train$weight <- if (weighted) train$sw else 1
  fit <- glm(as.formula(text), binomial, train, weights = weight, control = list(epsilon = 1e-13))
  dbinom(test$event, 1, predict(fit, test, type = "response"), log = TRUE)
}
normal <- function(text, density) function(train, test) {
  fit <- lm(as.formula(text), train)
  density(test$size, predict(fit, test), sqrt(mean(resid(fit)^2)), log = TRUE)
}
mixed <- function(text) function(train, test) {
  fit <- lmer(as.formula(text), train, REML = FALSE)
  left <- test$grouped - predict(fit, test, re.form = NA)
  covariance <- VarCorr(fit)$id[1] + diag(sigma(fit)^2, 4)
  ave(left, test$id, FUN = function(r) -(log(det(2 * pi * covariance)) + sum(r * solve(covariance, r))) / 8)
}
stepped <- function(train, test) {
  fit <- step(do.call(glm, list(event ~ x + z + a + w * b, binomial, train)), trace = 0)
  dbinom(test$event, 1, predict(fit, test, type = "response"), log = TRUE)
}
crossed <- function(scorer) unsplit(lapply(1:4, function(k) scorer(d[d$fold != k, ], d[d$fold == k, ])), d$fold)
scored <- function(scorers, weighted = FALSE) {
  summarised <- function(values, rows) {
    w <- if (weighted) rows$sw else rep(1, nrow(rows))
    gain <- values[[2]] - values[[1]]
    parts <- rowsum(w * (gain - weighted.mean(gain, w)), rows$id)
    list(scores = sapply(values, weighted.mean, w), se = sqrt(length(parts)) * sd(parts) / sum(w),
         brier = sapply(values, function(v) weighted.mean((1 - exp(v))^2, w)))
  }
  list(cross_validation = summarised(lapply(scorers, crossed), d),
       validation = summarised(lapply(scorers, function(scorer) scorer(d, outside)), outside))
}
prediction <- list(
  plain = scored(list(binary("event ~ x"), binary("event ~ x + a + w * b"))),
  spline = scored(list(binary("event ~ poly(x, 2)"), binary("event ~ ns(x, df = 3) + a"))),
  weighted = scored(list(binary("event ~ x", TRUE), binary("event ~ x + a", TRUE)), TRUE),
  jacobian = scored(list(normal("size ~ x", dnorm), normal("log(size) ~ x", dlnorm))),
  mixed = scored(list(mixed("grouped ~ x + (1 | id)"), mixed("grouped ~ x + a + (1 | id)")))
)

jsonlite::write_json(list(
  versions = list(R = as.character(getRversion()), lme4 = as.character(packageVersion("lme4")),
                  survival = as.character(packageVersion("survival"))),
  data = as.list(d), outside = as.list(outside), searches = searches, tables = tables, candidates = candidates,
  vuong = list(rows = vuong(seq_len(nrow(d))), units = vuong(d$id)), prediction = prediction,
  searched_folds = mean(crossed(stepped))
), "selection.json", auto_unbox = TRUE, digits = 11)
