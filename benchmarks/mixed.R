# The peers' side of mixed.py. Rscript mixed.R FOLDER fits FOLDER/designs.csv and writes FOLDER/peers.csv.
suppressMessages({
  library(lme4)
  library(glmmTMB)
})
setwd(commandArgs(trailingOnly = TRUE)[1])

families <- list(
  gaussian = gaussian(), binomial = binomial(), poisson = poisson(), negative_binomial = nbinom2(), gamma = Gamma("log")
)

# glmer's gamma and negative binomial log-likelihoods are not the Laplace approximation, so only glmmTMB fits those.
by_lme4 <- function(formula, data, family) {
  if (family == "gaussian") return(logLik(lmer(formula, data, REML = FALSE)))
  if (!family %in% c("binomial", "poisson")) return(NA)
  control <- glmerControl("bobyqa", calc.derivs = FALSE, tolPwrss = 1e-13)
  logLik(glmer(formula, data, families[[family]], control = control))
}
by_glmmTMB <- function(formula, data, family) {
  fit <- glmmTMB(formula, data, families[[family]], se = FALSE)
  # Near the Poisson limit, rounding error inflates its negative binomial log-likelihood.
  if (family == "negative_binomial" && sigma(fit) > 1e8) by_glmmTMB(formula, data, "poisson") else -fit$fit$objective
}
quietly <- function(value) tryCatch(as.numeric(suppressMessages(suppressWarnings(value))), error = function(e) NA)

designs <- read.csv("designs.csv")
fits <- lapply(seq_len(nrow(designs)), function(k) {
  data <- read.csv(designs$file[k], stringsAsFactors = TRUE)
  formula <- as.formula(designs$formula[k])
  seconds <- system.time(first <- quietly(by_lme4(formula, data, designs$family[k])))[["user.self"]]
  second <- if (nrow(data) < 10000) quietly(by_glmmTMB(formula, data, designs$family[k])) else NA
  data.frame(lme4 = first, glmmTMB = second, lme4_seconds = seconds)
})
write.csv(do.call(rbind, fits), "peers.csv", row.names = FALSE)
