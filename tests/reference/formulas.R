# Writes formulas.json: how R expands formulas, and how it computes expressions. Run it in this folder.
formulas <- c(
  "y ~ a * b * c", "y ~ (a + b + c)^2", "y ~ (a + b + c + d)^3 - a:b", "y ~ a / b / c", "y ~ (a + b) / c",
  "y ~ a / (b + c)", "y ~ a + b %in% a", "y ~ (a + b) %in% (c + d)", "y ~ b:a + a", "y ~ (a + b):c", "y ~ a * b - a",
  "y ~ 0 + a:b", "y ~ a - 1", "y ~ -1 + a + 1", "y ~ 1", "y ~ a + a + a:a", "y ~ a:b + c * b", "y ~ a * (b + c) - b:a",
  "y ~ log(a) * I(b^2) + offset(log(c))", "y ~ a + (b + c)", "y ~ a + b - (b + c)", "y ~ (a * b)^2", "y ~ a:(b * c)"
)
expanded <- lapply(setNames(formulas, formulas), function(text) {
  parts <- terms(as.formula(text))
  list(terms = I(attr(parts, "term.labels")), intercept = attr(parts, "intercept") == 1)
})

data <- data.frame(x = c(-1, 0, 0.5, 2, NA, 10), z = c(1, NA, 3, 2, 0, NA))
expressions <- c(
  "-x^2 + 3 * z / 2", "2^-z", "x > 0 & z > 2", "x > 0 | z > 2", "!(x >= z)", "is.na(x) | x < 0", "scale(x)",
  "ifelse(x > 0, log(x), 0)", "log1p(abs(x)) - sqrt(z) * exp(-1)", "log2(z + 1) + log10(z + 1)", "factor(x)",
  "cut(x, c(-Inf, 0, 2, Inf))", "cut(x, breaks = c(-1, 0.5, 11), right = FALSE)", "ifelse(z > 1, 'high', 'low')",
  "cut(x, c(-2, 0, 10), labels = c('low', 'high'))"
)
computed <- lapply(setNames(expressions, expressions), function(text) {
  value <- suppressWarnings(eval(parse(text = text), data))
  if (is.numeric(value) || is.logical(value)) return(list(values = as.numeric(value)))
  list(values = as.character(value), levels = levels(as.factor(value)))
})

jsonlite::write_json(
  list(version = R.version.string, formulas = expanded, data = as.list(data), expressions = computed),
  "formulas.json", auto_unbox = TRUE, digits = NA, na = "null", pretty = TRUE
)
