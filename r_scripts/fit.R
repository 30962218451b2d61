# Fit a model with lm() or glm(), and extract the statistics that R reports and the design that it used.
#
#   Rscript r_scripts/fit.R fixtures/data/noise.csv 'y ~ 0 + x'

# Return the lm, or with `family` the glm, of `data`. `code` holds the text of the formula, and of weights, subset
# and offset if there are any. Names that are not columns of `data` are looked up in `env`.
fit_model <- function(data, code, env, contrasts = list(), family = NULL) {
  # In parentheses, as in a call to lm(), where a line break does not end an expression.
  parsed <- lapply(code, function(text) str2lang(paste0("(", text, "\n)"))[[2]])
  parsed$formula <- structure(parsed$formula, class = "formula", .Environment = env)
  if (length(contrasts)) parsed$contrasts <- contrasts
  parsed$family <- family
  fitter <- if (is.null(family)) quote(stats::lm) else quote(stats::glm)
  eval(as.call(c(fitter, parsed, data = quote(data), na.action = quote(omit_missing))))
}

# na.omit() copies the whole frame even when it drops nothing.
omit_missing <- function(frame) if (anyNA(frame, recursive = TRUE)) stats::na.omit(frame) else frame

# Return the response of `fit`. A binomial response is a proportion, and its trials are part of the weights.
get_response <- function(fit) as.double(if (inherits(fit, "glm")) fit$y else fit$model[[1]])

# Return the prior weights of `fit`, or NULL if it is unweighted.
get_weights <- function(fit) {
  if (!inherits(fit, "glm")) return(fit$weights)
  if (any(fit$prior.weights != 1)) fit$prior.weights
}

# Return the packed statistics of `fit`, under the names of harness/model/statistics.py. `covariance` replaces the
# classical covariance, `extra_statistics` are appended, and `for_golden` adds those that only a golden stores.
extract_statistics <- function(fit, covariance = NULL, extra_statistics = list(), for_golden = FALSE) {
  if (inherits(fit, "mlm")) stop("the response has more than one column")
  # Materialising a million row names would take as long as the fit.
  names(fit$residuals) <- names(fit$fitted.values) <- NULL
  fit_summary <- summary(fit)
  log_lik <- stats::logLik(fit)
  pack_statistics(names(fit_summary$aliased), c(
    if (inherits(fit, "glm")) extract_glm_statistics(fit, fit_summary) else extract_lm_statistics(fit, fit_summary),
    list(
      log_lik = as.numeric(log_lik), aic = stats::AIC(log_lik), bic = stats::BIC(log_lik),
      deviance = stats::deviance(fit), n = stats::nobs(fit), rank = fit$rank, df_residual = fit$df.residual,
      fitted = fit$fitted.values
    ),
    extract_coefficient_statistics(fit, fit_summary, covariance),
    if (for_golden) extract_golden_statistics(fit, fit_summary, covariance),
    extra_statistics
  ))
}

extract_lm_statistics <- function(fit, fit_summary) {
  f <- if (is.null(fit_summary$fstatistic)) rep(NA_real_, 3) else unname(fit_summary$fstatistic)
  # Both leave out the rows of zero weight.
  leverage <- if (fit$rank > 0) stats::lm.influence(fit, do.coef = FALSE)$hat else 0
  residuals <- if (is.null(fit$weights)) fit$residuals else stats::weighted.residuals(fit)
  list(
    r2 = fit_summary$r.squared, adj_r2 = fit_summary$adj.r.squared, sigma = fit_summary$sigma,
    f = f[1], df_model = f[2], p = stats::pf(f[1], f[2], f[3], lower.tail = FALSE),
    press = sum((residuals / (1 - leverage))^2), max_leverage = max(leverage)
  )
}

extract_glm_statistics <- function(fit, fit_summary) {
  list(
    r2 = 1 - fit$deviance / fit$null.deviance, null_deviance = fit$null.deviance, dispersion = fit_summary$dispersion,
    converged = fit$rank == 0 || (fit$converged && !fit$boundary)
  )
}

# Return the coefficient table and its 95% confidence intervals. With `covariance`, these equal lmtest's coeftest() and
# coefci(). A glm's intervals are those of confint.default().
extract_coefficient_statistics <- function(fit, fit_summary, covariance) {
  df <- if (inherits(fit, "glm")) Inf else fit$df.residual
  # One row for each column of the model matrix; summary() leaves out the aliased ones.
  table <- matrix(NA_real_, length(fit_summary$aliased), 4)
  table[!fit_summary$aliased, ] <- fit_summary$coefficients
  if (!is.null(covariance)) {
    table[!fit_summary$aliased, 2] <- sqrt(diag(covariance))
    table[, 3] <- table[, 1] / table[, 2]
    table[, 4] <- 2 * stats::pt(-abs(table[, 3]), df)
  }
  half_width <- table[, 2] * if (df > 0) stats::qt(0.975, df) else NaN
  list(
    coefficients = table[, 1], std_errors = table[, 2], t_values = table[, 3], p_values = table[, 4],
    conf_low = table[, 1] - half_width, conf_high = table[, 1] + half_width
  )
}

extract_golden_statistics <- function(fit, fit_summary, covariance) {
  vcov <- matrix(NA_real_, length(fit_summary$aliased), length(fit_summary$aliased))
  hat_values <- numeric(length(fit$residuals))
  if (fit$rank > 0) {
    vcov[!fit_summary$aliased, !fit_summary$aliased] <- if (is.null(covariance)) stats::vcov(fit, complete = FALSE) else covariance
    hat_values[if (is.null(get_weights(fit))) TRUE else get_weights(fit) > 0] <- stats::hatvalues(fit)
  }
  list(vcov = vcov, residuals = stats::residuals(fit, type = "response"), hat_values = hat_values)
}

# Return `statistics` as one vector, with the name and length of each, and the coefficient names `columns`.
# One long vector is transferred to Python much faster than twenty short ones.
pack_statistics <- function(columns, statistics) {
  list(
    names = as.character(columns),
    layout = paste(names(statistics), lengths(statistics), collapse = " "),
    values = as.double(unlist(statistics, use.names = FALSE))
  )
}

# Return the serialized design of the lm or glm `fit`, for a model whose matrix Python does not build.
extract_design <- function(fit) {
  serialize_design(
    stats::model.matrix(fit), fit$model, fit$terms, get_response(fit), get_weights(fit), fit$offset,
    trials = if (NCOL(fit$model[[1]]) == 2) rowSums(fit$model[[1]]), family = fit$family
  )
}

# Return a design as the flat vectors that deserialize_sample() in harness/engines/r.py reads.
serialize_design <- function(matrix, model_frame, terms, response, weights, offset, trials = NULL, family = NULL) {
  # Which variables are in which term. The first variable is the response.
  membership_matrix <- as.matrix(attr(terms, "factors"))[-1, , drop = FALSE]
  frame <- model_frame[1 + seq_len(nrow(membership_matrix))]
  is_factor <- vapply(frame, function(x) is.factor(x) || is.character(x) || is.logical(x), NA)
  first_rows <- lapply(frame, function(x) integer())
  first_rows[is_factor] <- lapply(frame[is_factor], function(x) {
    rows <- which(!duplicated(x))
    rows[order(x[rows])]
  })
  list(
    matrix = as.double(matrix),
    response = as.double(response),
    weights = as.double(weights),
    trials = as.double(trials),
    family = as.character(c(family$family, family$link)),
    offset = as.double(offset),
    # A row that a subset takes twice is named "7", then "7.1".
    rows = floor(suppressWarnings(as.double(row.names(model_frame)))) - 1,
    intercept = as.double(attr(terms, "intercept")),
    terms = attr(terms, "term.labels"),
    term_of_column = as.double(attr(matrix, "assign")),
    variables = as.character(rownames(membership_matrix)),
    members = as.double(membership_matrix),
    is_factor = as.double(is_factor),
    # The levels of all the factors in turn, and the first row that has each.
    level_counts = as.double(lengths(first_rows)),
    levels = paste0(unlist(Map(function(x, rows) as.character(x[rows]), frame, first_rows)), recycle0 = TRUE),
    level_rows = as.double(unlist(first_rows)) - 1
  )
}

if (sys.nframe() == 0L) {
  args <- commandArgs(trailingOnly = TRUE)
  packed <- extract_statistics(fit_model(utils::read.csv(args[1]), c(formula = args[2]), globalenv()))
  layout <- matrix(strsplit(packed$layout, " ")[[1]], nrow = 2)
  utils::str(split(packed$values, factor(rep(layout[1, ], as.integer(layout[2, ])), layout[1, ])), digits.d = 7)
}
