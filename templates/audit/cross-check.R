# A cross-check of the headline numbers, by R's own model functions.
# lrreport wrote it from the plan, so it is not independent programming.
#
#   Rscript cross-check.txt FOLDER-OF-THE-DATA
#
# The analyses follow these helpers. The script ends with an error if any number differs.

folder <- c(commandArgs(trailingOnly = TRUE), ".")[1]
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- dirname(gsub("~+~", " ", c(script, "cross-check.txt")[1], fixed = TRUE))
options(contrasts = c("contr.treatment", "contr.treatment"), width = 160)
tight <- glm.control(epsilon = 1e-12, maxit = 200)
close <- list(reltol = 1e-14, maxit = 1000)

# Reading the data. R reads the original files itself if that gives the values which the run read, as a checksum shows.
# Otherwise it takes the same columns from an extract: a plain table that `lrreport extract` makes from those files.

read_data <- function(originals, typed, expected, extract) {
  if (tryCatch(suppressWarnings(checksum(d <- typed(originals()))) == expected, error = function(problem) FALSE)) {
    cat("R read the original files, and found the values that the run read.\n")
    return(d)
  }
  cat("R did not get the run's values from the original files. It uses ", extract, ", so their reading and joining\n",
    "are not cross-checked.\n", sep = "")
  typed(read_extract(extract))
}

checksum <- function(d) {
  lines <- lapply(d, function(x) ifelse(is.na(x), "", if (is.numeric(x)) sprintf("%.12g", x) else as.character(x)))
  writeBin(charToRaw(paste0(enc2utf8(unlist(lines, use.names = FALSE)), "\n", collapse = "")), path <- tempfile())
  on.exit(unlink(path))
  tools::md5sum(path)[[1]]
}

read_plain <- function(path, ...) {
  read.csv(path, colClasses = "character", check.names = FALSE, na.strings = character(), encoding = "UTF-8", ...)
}

read_file <- function(name, ending, sheet = 1) {
  path <- file.path(folder, if (file.exists(file.path(folder, name))) name else basename(name))
  if (endsWith(tolower(path), ".gz")) {
    packed <- gzfile(path, "rb")
    plain <- file(path <- tempfile(fileext = ending), "wb")
    on.exit(unlink(path))
    while (length(piece <- readBin(packed, "raw", 1e7))) writeBin(piece, plain)
    lapply(list(packed, plain), base::close)
  }
  cells <- as.data.frame(switch(ending,
    .xpt = foreign::read.xport(path),
    .sas7bdat = haven::read_sas(path),
    .dta = haven::read_dta(path),
    .sav = , .zsav = haven::read_sav(path),
    .parquet = , .pq = arrow::read_parquet(path),
    .xlsx = , .xls = readxl::read_excel(path, sheet, col_types = "text"),
    .json = with(jsonlite::fromJSON(path), setNames(as.data.frame(rows), columns$name)),
    read_plain(path, sep = c(",", ";", "\t")[which.max(lengths(strsplit(rep(readLines(path, 1), 3), c(",", ";", "\t"))))])
  ))
  setNames(cells, sub("^\ufeff", "", names(cells)))
}

read_extract <- function(name) {
  made <- file.path(tempdir(), "extract")
  found <- function() Filter(file.exists, file.path(c(folder, here, made), name))
  if (!length(found()) && nzchar(program <- Sys.which("lrreport"))) {
    system2(program, shQuote(c("extract", here, "--data", folder, "--out", made)), stdout = FALSE)
  }
  if (!length(found())) {
    stop("There is no ", name, ". In the folder of this script, run\n",
      "  lrreport extract . --data FOLDER-OF-THE-DATA --out ../extract\n  Rscript cross-check.txt ../extract", call. = FALSE)
  }
  decoded <- function(text) {
    plain <- distinct <- unique(text)
    coded <- grepl("%", distinct, fixed = TRUE)
    plain[coded] <- vapply(distinct[coded], URLdecode, "")
    Encoding(plain) <- "UTF-8"
    plain[match(text, distinct)]
  }
  cells <- read_plain(found()[1], blank.lines.skip = FALSE)
  setNames(lapply(cells, decoded), decoded(names(cells)))
}

joined <- function(left, right, on, columns) {
  key <- function(cells) do.call(paste, c(lapply(cells[on], as_text), sep = "\r"))
  columns <- setdiff(if (is.null(columns)) names(right) else columns, names(left))
  cbind(left, right[match(key(left), key(right)), columns, drop = FALSE], row.names = NULL)
}

as_text <- function(x, missing = character(), blank = c("", "NA")) {
  text <- trimws(as.character(x))
  replace(text, tolower(text) %in% tolower(missing) | text %in% blank, NA)
}

as_number <- function(x, missing = character()) {
  if (is.numeric(x) || is.logical(x)) return(replace(as.numeric(x), as.character(x) %in% missing, NA))
  text <- sub("^true$", "1", sub("^false$", "0", tolower(as_text(x, missing))))
  suppressWarnings(as.numeric(sub(",", ".", text, fixed = TRUE)))
}

# Days since 1970-01-01.
as_date <- function(x, missing = character()) {
  if (inherits(x, c("Date", "POSIXct"))) return(as.numeric(as.POSIXct(x)) / 86400)
  days <- as_number(x, missing)
  for (format in c("%Y-%m-%d %H:%M:%OS", "%Y-%m-%d %H:%M", "%Y-%m-%d")) {
    moments <- as.POSIXct(sub("T", " ", as_text(x, missing)), "UTC", format = format)
    days <- ifelse(is.na(days), as.numeric(moments) / 86400, days)
  }
  days
}

as_factor <- function(x, levels, ordered = FALSE, missing = character()) {
  text <- as_text(x, missing, setdiff(c("", "NA"), levels))
  position <- function(text) ifelse(text %in% levels, match(text, levels), match(tolower(text), tolower(levels)))
  found <- position(text)
  if (inherits(x, "haven_labelled")) found <- ifelse(is.na(found), position(as_text(haven::as_factor(x))), found)
  found <- ifelse(is.na(found), match(as_number(x, missing), as_number(levels), incomparables = NA), found)
  text <- ifelse(is.na(found), text, levels[found]) # other values stay, for the population to leave out
  factor(text, union(levels, na.omit(text)), ordered = ordered)
}

complete_rows <- function(d, columns) droplevels(d[complete.cases(d[columns]), , drop = FALSE])

# The plan's expressions. Blank text is unequal to every value, and a missing number gives a missing answer.

as_value <- function(x) if (is.character(x) || is.factor(x)) as_date(x) else x
snapped <- function(x, to) ifelse(is.finite(to) & abs(x - to) <= pmin(1e-10 * abs(to), 1e-6), to, x)
holds <- function(x, relation, y) {
  if (is.ordered(x) || is.ordered(y) || !(is.numeric(x) || is.numeric(y))) return(relation(x, y))
  relation(snapped(as_value(x), as_value(y)), as_value(y))
}
floored <- function(x) floor(snapped(x, round(x)))
rounded <- function(x, digits = 0) sign(x) * floored(abs(x) * 10^digits + 0.5) / 10^digits
least <- function(..., na.rm = FALSE) do.call(pmin, c(lapply(list(...), as_value), na.rm = na.rm == 1))
greatest <- function(..., na.rm = FALSE) do.call(pmax, c(lapply(list(...), as_value), na.rm = na.rm == 1))
is_among <- function(x, values) {
  if (is.numeric(x) || is.logical(x)) return(Reduce(`|`, lapply(as_value(values), function(each) holds(x, `==`, each))))
  tolower(x) %in% tolower(values) | (!is.na(as_number(x)) & as_number(x) %in% as_number(values))
}
either <- function(test, yes, no) {
  plain <- if (is.numeric(yes) || is.numeric(no)) as_value else as.vector
  ifelse(test, plain(yes), plain(no))
}
standardised <- function(x) scale(x)[, 1]
interval_of <- function(x, breaks, labels = NULL, right = TRUE) {
  found <- cut(Reduce(snapped, breaks, x), breaks, labels, right = right, dig.lab = 15)
  if (is.null(labels)) levels(found) <- gsub(" ", "", levels(found))
  found
}
survival_time <- function(...) {
  parts <- list(...)
  event <- parts[[length(parts)]]
  event <- rep_len(if (is.factor(event)) as.integer(event) == 2 else event == 1, length(parts[[1]]))
  do.call(Surv, c(parts[-length(parts)], list(event)))
}
visit_of <- function(time) as.integer(factor(time))
steps_of <- function(time) {
  since <- as.numeric(time) - min(as.numeric(time))
  step <- Reduce(divisor <- function(a, b) if (b) divisor(b, a %% b) else a, unique(since))
  factor(since / step, 0:max(since / step))
}
autoregressive <- function(time) if (all(as.numeric(time) %% 1 == 0)) nlme::corAR1 else nlme::corCAR1
bounded <- function(lower, upper) Surv(lower, upper, type = "interval2")

# Fits. A log-likelihood has its dispersion at the maximum.

estimates <- function(fit) if (inherits(fit, "merMod")) lme4::fixef(fit) else coef(fit)

repeated_measures <- function(formula, data, reml, ...) {
  fit <- mmrm::mmrm(formula, data, reml = reml, drop_visit_levels = FALSE, ...)
  fit$by_ml <- function() mmrm::mmrm(formula, data, reml = FALSE, drop_visit_levels = FALSE)
  fit
}

by_ml <- function(fit) {
  if (inherits(fit, "mmrm")) return(fit$by_ml())
  if (inherits(fit, "merMod")) lme4::refitML(fit) else if (inherits(fit, "gls")) update(fit, method = "ML") else fit
}

# A fit to a frequency table, with its counts as weights. R's own starting values fail when weights are large, so the
# fit starts from one whose weights average one.
counted <- function(d, call) {
  call <- substitute(call)
  call$weights <- quote(.copies)
  if (deparse(call[[1]]) %in% c("coxph", "lme4::glmer")) return(eval(call, parent.frame()))
  call$weights <- quote(.copies / mean(.copies))
  rough <- suppressWarnings(eval(call, parent.frame()))
  call$weights <- quote(.copies)
  if (inherits(rough, "polr")) call$start <- c(coef(rough), rough$zeta) else call$etastart <- rough$linear.predictors
  fit <- eval(call, parent.frame())
  fit$df.residual <- fit$df.residual + if (inherits(fit, "glm")) sum(d$.copies - 1) else 0
  fit
}

copies <- function(d) if (is.null(d$.copies)) rep(1, nrow(d)) else d$.copies

log_likelihood <- function(fit) {
  if (inherits(fit, "coxph")) return(tail(fit$loglik, 1))
  if (inherits(fit, "glm") && fit$family$family == "Gamma") {
    shape <- MASS::gamma.shape(fit, it.lim = 100, eps.max = 1e-10)$alpha
    return(sum(dgamma(fit$y, shape, shape / fitted(fit), log = TRUE)))
  }
  if (inherits(fit, "glmerMod") && fit@devcomp$dims[["nAGQ"]] > 1) {
    # With quadrature, lme4 leaves out the log-likelihood of the saturated model.
    y <- lme4::getME(fit, "y")
    n <- weights(fit)
    saturated <- if (family(fit)$family == "poisson") n * dpois(y, y, log = TRUE) else dbinom(round(n * y), n, y, log = TRUE)
    return(as.numeric(logLik(fit)) + sum(saturated))
  }
  as.numeric(logLik(fit))
}

parameters <- function(fit) {
  if (inherits(fit, "mmrm")) return(sum(!is.na(coef(fit))) + length(fit$theta_est))
  if (inherits(fit, "coxph")) sum(!is.na(coef(fit))) else attr(logLik(fit), "df")
}

f_test <- function(smaller, larger, df) {
  dispersion <- sum(residuals(larger, "pearson")^2) / df.residual(larger)
  pf((deviance(smaller) - deviance(larger)) / df / dispersion, df, df.residual(larger), lower.tail = FALSE)
}

mixture_p <- function(g2, df) if (g2 < 1e-7) 1 else mean(pchisq(g2, c(df - 1, df), lower.tail = FALSE))

# Standard errors

covariance <- function(fit, pearson = FALSE) {
  if (pearson) return(summary.glm(fit)$cov.unscaled * sum(residuals(fit, "pearson")^2) / df.residual(fit))
  # nlme multiplies the covariance of a maximum-likelihood fit by n / (n - p).
  if (inherits(fit, "gls") && fit$method == "ML") return(vcov(fit) * (1 - fit$dims$p / fit$dims$N))
  if (inherits(fit, "glmerMod")) return(glmer_covariance(fit))
  if (inherits(fit, "glm")) vcov(fit, complete = FALSE) else as.matrix(vcov(fit))
}

kenward_roger <- function(fit) as.matrix(if (inherits(fit, "merMod")) pbkrtest::vcovAdj(fit) else vcov(fit))

kenward_roger_p <- function(fit, tested) {
  lines <- diag(length(estimates(fit)))[tested, , drop = FALSE]
  if (inherits(fit, "merMod")) pbkrtest::KRmodcomp(fit, lines)$stats$p.value else mmrm::df_md(fit, lines)$p_val
}

# lme4's own Hessian is spoilt by unscaled covariates and loosely fitted random effects. This one is of lme4's deviance
# too, with steps measured in standard errors. Variances at zero are held there.
glmer_covariance <- function(fit) {
  deviance <- update(fit, devFunOnly = TRUE, control = lme4::glmerControl(tolPwrss = 1e-12, check.scaleX = "ignore"))
  theta <- lme4::getME(fit, "theta")
  free <- which(abs(theta) > 1e-3)
  root <- t(chol(as.matrix(suppressWarnings(vcov(fit, use.hessian = FALSE)))))
  fixed <- seq_len(ncol(root))
  at <- function(z) deviance(c(replace(theta, free, theta[free] + z[-fixed] / 10), estimates(fit) + root %*% z[fixed])) / 2
  size <- length(fixed) + length(free)
  root %*% solve(optimHess(numeric(size), at, control = list(ndeps = rep(0.02, size))))[fixed, fixed] %*% t(root)
}

# The bias-reduced sandwich of Bell and McCaffrey (2002), for a generalised linear model.
cr2 <- function(fit, unit) {
  apart <- if (identical(unit, seq_len(nrow(d)))) copies(d) else 1 # where no unit is named, each copy of a row is one
  x <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE] * sqrt(fit$weights / apart)
  errors <- fit$residuals * sqrt(fit$weights)
  bread <- summary.glm(fit)$cov.unscaled
  scores <- lapply(split(seq_along(errors), unit, drop = TRUE), function(rows) {
    own <- x[rows, , drop = FALSE]
    left <- eigen(diag(length(rows)) - own %*% bread %*% t(own), symmetric = TRUE)
    inflation <- ifelse(left$values > 1e-7, pmax(left$values, 1e-7)^-0.5, 0)
    crossprod(own, left$vectors %*% (inflation * crossprod(left$vectors, errors[rows])))
  })
  bread %*% tcrossprod(do.call(cbind, scores)) %*% bread
}

mean_terms <- function(fit) delete.response(terms(model.frame(fit$formula_parts$model_formula, fit$data)))

# The rows behind least-squares means: every combination of the factors' levels, with numbers at their means.
balanced <- function(d, columns) expand.grid(lapply(d[columns], function(x) if (is.numeric(x)) mean(x) else sort(unique(x))))

# The contrast of two average predictions over the chosen rows of d. That of a ratio is its logarithm.
# Grouped binomial rows count by their trials.
contrast <- function(fit, d, chosen, first, second, scale) {
  rows <- d[chosen, , drop = FALSE]
  type <- if (scale == "link") "link" else "response"
  predictions <- function(b) {
    if (inherits(fit, "merMod")) fit@beta <- unname(b) else fit$coefficients[] <- b
    sapply(list(first, second), function(settings) {
      for (name in names(settings)) rows[[name]][] <- settings[[name]]
      if (inherits(fit, "coxph")) predict(fit, rows, type = "lp", reference = "sample")
      else if (inherits(fit, "mmrm")) drop(model.matrix(mean_terms(fit), rows) %*% replace(b, is.na(b), 0))
      else predict(fit, rows, type = type, re.form = NA)
    })
  }
  link <- make.link(switch(scale, ratio = "log", odds_ratio = "logit", "identity"))
  each <- if (scale == "conditional_odds_ratio") qlogis else identity
  grouped <- inherits(fit, c("glm", "glmerMod")) && grepl("binomial", family(fit)$family)
  trials <- if (grouped) weights(fit)[chosen] else copies(rows)
  averages <- function(b) link$linkfun(apply(each(matrix(predictions(b), ncol = 2)), 2, weighted.mean, trials))
  value <- function(b) -diff(averages(b))
  b <- estimates(fit)

  delta_se <- function(V) {
    free <- which(!is.na(b))
    if (nrow(V) > length(free)) V <- V[free, free, drop = FALSE] # coxph keeps rows for aliased columns
    slopes <- mapply(function(k, step) {
      (value(replace(b, k, b[k] + step)) - value(replace(b, k, b[k] - step))) / (2 * step)
    }, free, 1e-3 * sqrt(diag(V)) + 1e-12)
    sqrt(drop(slopes %*% V %*% slopes))
  }

  # The variance of Ye, Bannick, Yi and Shao (2023).
  population_se <- function() {
    row <- rep(seq_along(trials), trials)
    y <- if (any(trials != 1)) sequence(trials) <= round(fit$y[chosen] * trials)[row] else fit$y[chosen]
    predicted <- predictions(b)[row, ]
    arms <- lapply(list(first, second), function(settings) rows[[names(settings)]][row] == settings[[1]])
    S <- cov(predicted)
    C <- t(sapply(arms, function(arm) cov(y[arm], predicted[arm, ])))
    v <- sapply(arms, function(arm) var(y[arm])) + diag(S) - 2 * diag(C)
    slopes <- c(1, -1) / link$mu.eta(averages(b))
    sqrt(drop(slopes %*% (diag(v / sapply(arms, mean)) + C + t(C) - S) %*% slopes) / length(y))
  }
  list(value = value(b), delta_se = delta_se, population_se = population_se)
}

# Wald's F for some coefficients, on the reported denominator df. A sandwich takes Hotelling's scaling.
wald_f <- function(fit, V, tested, df2, hotelling = FALSE) {
  b <- estimates(fit)[tested]
  q <- length(b)
  statistic <- drop(b %*% solve(V[tested, tested], b)) / q
  pf(statistic * if (hotelling) df2 / (df2 + q - 1) else 1, q, df2, lower.tail = FALSE)
}

# One step of scoring from the smaller fit. Wald's test of that step is the score test.
scoring_step <- function(smaller, larger) glm(smaller$residuals ~ 0 + model.matrix(larger), weights = smaller$weights)

wald_p <- function(value, se, df, alternative, margin) {
  switch(alternative,
    greater = pt((margin - value) / se, df),
    less = pt((value - margin) / se, df),
    equivalence = pt((abs(value) - abs(margin)) / se, df),
    2 * pt(-abs(value - margin) / se, df)
  )
}

# Successes and trials by the tested factor and by stratum: each combination of the smaller model's variables.
binomial_tables <- function(fit, tested, others) {
  frame <- model.frame(fit)
  cells <- list(factor(frame[[tested]]), interaction(c(list(numeric(nrow(frame))), frame[others]), drop = TRUE))
  lapply(list(events = round(fit$y * weights(fit)), trials = weights(fit)), tapply, cells, sum, default = 0)
}

cmh_p <- function(smaller, larger) {
  others <- names(model.frame(smaller))[-1]
  tables <- binomial_tables(larger, setdiff(names(model.frame(larger))[-1], others), others)
  counts <- aperm(simplify2array(list(tables$events, tables$trials - tables$events)), c(1, 3, 2))
  counts <- counts[, , colSums(tables$trials) > 1, drop = FALSE]
  if (dim(counts)[3] > 1) return(mantelhaen.test(counts, correct = FALSE)$p.value)
  pearson <- suppressWarnings(chisq.test(counts[, , 1], correct = FALSE))
  pchisq(pearson$statistic * (1 - 1 / sum(counts)), pearson$parameter, lower.tail = FALSE)
}

# Miettinen and Nurminen's statistic as a function of the difference or ratio, with the restricted risks found by search.
score_statistic <- function(fit, compared, chosen, first, second, scale) {
  others <- Filter(function(term) !compared %in% all.vars(str2lang(term)), names(model.frame(fit))[-1])
  stratum <- interaction(c(list(numeric(length(first))), model.frame(fit)[others]), drop = TRUE)
  total <- function(x) cbind(tapply(x * chosen * first, stratum, sum), tapply(x * chosen * second, stratum, sum))
  events <- total(round(fit$y * weights(fit)))
  trials <- total(weights(fit))
  function(value) {
    slope <- if (scale == "ratio") value else 1
    shift <- if (scale == "ratio") 0 else value
    parts <- sapply(which(trials[, 1] * trials[, 2] > 0), function(h) {
      n <- trials[h, ]
      risks <- function(p) c(slope * p + shift, p)
      range <- c(max(0, -shift), min(1, (1 - shift) / slope))
      p <- risks(optimize(function(p) sum(dbinom(events[h, ], n, risks(p), log = TRUE)), range, maximum = TRUE, tol = 1e-12)$maximum)
      w <- prod(n) / sum(n)
      c(w * (sum(c(1, -slope) * events[h, ] / n) - shift), w^2 * sum(c(1, slope^2) * p * (1 - p) / n) * sum(n) / (sum(n) - 1))
    })
    sum(parts[1, ]) / sqrt(sum(parts[2, ]))
  }
}

# One group's Kaplan-Meier curve or, with a competing event, its cumulative incidence.
product_limit <- function(y, competing, level, copies = rep(1, nrow(y))) {
  events <- sum(copies * y[, "status"])
  if (!is.null(competing)) {
    fit <- survfit(Surv(y[, "time"], factor(y[, "status"] + 2 * competing, 0:2)) ~ 1, weights = copies)
    return(list(events = events, at = function(t) list(estimate = summary(fit, t, extend = TRUE)$pstate[, 2])))
  }
  fit <- survfit(y ~ 1, weights = copies, conf.type = "log-log", conf.int = level)
  list(events = events, median = setNames(quantile(fit, 0.5), c("estimate", "lower", "upper")),
    at = function(t) with(summary(fit, t, extend = TRUE), list(estimate = surv, lower = lower, upper = upper)),
    area = function(t) sum(diff(c(0, pmin(fit$time, t), t)) * c(1, fit$surv)))
}

# The verdicts

checks <- NULL

check <- function(quantity, found, reported, tolerance = 0, scale = identity) {
  agrees <- !is.na(found) & abs(scale(found) - scale(reported)) <= tolerance
  checks <<- rbind(checks, data.frame(analysis, quantity, R = unname(found), reported, agrees, row.names = NULL))
}

# P-values are compared as normal deviates, which gives a tiny one the accuracy of its statistic.
check_p <- function(quantity, found, reported, slack) {
  deviate <- function(p) -qnorm(max(p, 1e-300) / 2)
  check(quantity, found, reported, slack * max(1, deviate(reported)), deviate)
}

failures <- character()

# An analysis that R cannot fit is a failure, but does not keep the others from being checked.
cross_check <- function(name, steps) {
  analysis <<- name
  tryCatch(steps, error = function(problem) failures[name] <<- conditionMessage(problem))
  invisible()
}

conclude <- function() {
  for (name in names(failures)) message("R could not finish ", name, ": ", failures[[name]])
  if (is.null(checks)) stop("No analysis of this plan can be cross-checked.", call. = FALSE)
  checks[c("R", "reported")] <- lapply(checks[c("R", "reported")], formatC, digits = 7, format = "g")
  print(checks, row.names = FALSE, max = 1e6)
  if (!all(checks$agrees)) stop(sum(!checks$agrees), " of ", nrow(checks), " numbers differ.", call. = FALSE)
  if (length(failures)) stop("The numbers shown agree, but the cross-check is incomplete.", call. = FALSE)
  cat("All", nrow(checks), "numbers agree.\n")
}

# The analyses
