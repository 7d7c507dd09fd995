# Reference values for comparisons over features. Run from this folder: Rscript features.R
suppressMessages({library(edgeR); library(DESeq2); library(glmmTMB); library(MASS); library(clubSandwich)})
set.seed(7)
sheet <- data.frame(library = paste0("s", 1:24), donor = paste0("d", rep(1:12, each = 2)),
                    arm = rep(c("a", "b"), each = 12), tissue = c("x", "y"))
b <- sheet$arm == "b"
y <- sheet$tissue == "y"
genes <- 60
eta <- runif(genes, 1, 7) + outer(rnorm(genes, 0, 0.4), b) + outer(rnorm(genes, 0, 0.4), b & y) +
  matrix(rnorm(genes * 12, 0, 0.5), genes)[, rep(1:12, each = 2)]
counts <- matrix(rnbinom(genes * 24, size = 6, mu = exp(t(t(eta) + rnorm(24, 0, 0.3)))), genes)
size <- estimateSizeFactorsForMatrix(counts)
intensities <- round(eta[1:8, ] + rnorm(8 * 24, 0, 0.3), 3)
gaps <- intensities
gaps[cbind(rep(1:8, 3), sample(24))] <- NA
each <- function(values, fit) as.data.frame(t(apply(values[1:8, ], 1, function(v) fit(cbind(sheet, v, size)))))

negative_binomial <- each(counts, function(d) {
  full <- glm.nb(v ~ tissue + arm + offset(log(size)), d)
  c(loglik_reduced = logLik(glm.nb(v ~ tissue + offset(log(size)), d))[1], loglik_full = logLik(full)[1],
    dispersion = 1 / full$theta, arm.log2_fold_change = coef(full)[["armb"]] / log(2))
})
mixed <- each(counts, function(d) {
  fit <- function(f) logLik(glmmTMB(update(f, ~ . + offset(log(size)) + (1 | donor)), d, nbinom2))[1]
  c(loglik_reduced = fit(v ~ arm + tissue), loglik_full = fit(v ~ arm * tissue))
})
quasi <- each(counts, function(d) {
  fit <- glm(v ~ tissue + arm + offset(log(size)), quasipoisson, d, control = list(epsilon = 1e-12))
  c(p = anova(fit, test = "F")["arm", "Pr(>F)"], arm.p = coef(summary(fit))["armb", 4])
})
linear <- each(gaps, function(d) {
  fit <- lm(v ~ tissue + arm, d)
  c(p = anova(fit)["arm", "Pr(>F)"], df2 = fit$df.residual, loglik_full = logLik(fit)[1],
    arm.difference = coef(fit)[["armb"]], arm.lower = confint(fit)["armb", 1])
})
robust <- each(intensities, function(d) {
  test <- coef_test(lm(v ~ tissue + arm, d), "CR2", cluster = d$donor)[3, ]
  c(p = test$p_Satt, arm.se = test$SE)
})
split_plot <- each(intensities, function(d) {
  between <- summary(aov(v ~ arm + tissue + Error(donor), d))[[1]][[1]]
  within <- summary(aov(v ~ arm * tissue + Error(donor), d))[[2]][[1]]
  c(between = between[1, "Pr(>F)"], within = within[2, "Pr(>F)"])
})
packages <- c("edgeR", "DESeq2", "glmmTMB", "MASS", "clubSandwich")
jsonlite::write_json(list(
  versions = c(list(R = format(getRversion())), sapply(packages, \(name) format(packageVersion(name)), simplify = FALSE)),
  sheet = cbind(sheet, size), counts = counts, intensities = intensities, gaps = gaps,
  tmm = calcNormFactors(counts) * colSums(counts), negative_binomial = negative_binomial, mixed = mixed, quasi = quasi,
  linear = linear, robust = robust, split_plot = split_plot
), "features.json", dataframe = "columns", digits = 12, na = "null", auto_unbox = TRUE)
