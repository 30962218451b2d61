# The describers of coefficients, covariances, intervals and predictions. results.R describes their arguments.

# ---- Coefficients ----

describe_printed_model <- function(fit) {
  models <- identify_model(fit)
  if (is.null(models)) return(NULL)
  if (inherits(fit, "aov")) {
    table <- summary(fit)[[1]]
    scalars <- list(sigma = if (fit$df.residual > 0) sigma(fit))
    return(list(create_anova_result(table[c("Df", "Sum Sq")], "aov", models, list(type = 1), scalars = scalars)))
  }
  scalars <- if (inherits(fit, "glm")) extract_glm_scalars(fit)
  list(create_result("coefficients", class(fit)[1], models, names(fit$coefficients), list(coefficients = fit$coefficients), scalars))
}

extract_glm_scalars <- function(value) {
  list(
    df_model = value$df.null - value$df.residual, df_residual = value$df.residual, deviance = value$deviance,
    null_deviance = value$null.deviance, aic = value$aic
  )
}

# Return the records of `table`, a matrix of estimates, standard errors, test statistics and p-values.
describe_coefficient_table <- function(table, name, fit, covariance) {
  models <- identify_model(fit)
  if (is.null(models) || ncol(table) != 4 || !nrow(table)) return(NULL)
  columns <- list(coefficients = table[, 1], std_errors = table[, 2], t_values = table[, 3], p_values = table[, 4])
  settings <- list(distribution = if (startsWith(colnames(table)[3], "z")) "normal" else "t")
  list(create_result("coefficients", name, models, rownames(table), columns, settings = settings, covariance = covariance))
}

# Only the coefficient table is cached, since a summary holds a value for each row.
describe_summary <- function(value, locals, name, ...) {
  records <- describe_coefficient_table(value$coefficients, name, locals$object, CLASSICAL_COVARIANCE)
  if (length(records)) cache_records(value$coefficients, records)
  NULL
}

describe_printed_summary <- function(value) {
  record <- get_cached_records(value$coefficients)[[1]]
  if (!identical(record$name, "summary") || !is.null(value$correlation)) return(NULL)
  # With at most 5 residual degrees of freedom, the residuals themselves are printed.
  if (inherits(value, "summary.lm") && value$df[2] <= 5) return(NULL)
  scalars <- if (inherits(value, "summary.glm")) {
    c(extract_glm_scalars(value), list(dispersion = value$dispersion))
  } else {
    f <- value$fstatistic
    c(
      list(sigma = value$sigma, df_residual = value$df[2]),
      if (!is.null(f)) list(
        r2 = value$r.squared, adj_r2 = value$adj.r.squared, f = f[1], df_model = f[2], p = pf(f[1], f[2], f[3], lower.tail = FALSE)
      )
    )
  }
  record$scalars <- create_result("coefficients", "summary", scalars = scalars)$scalars
  list(record)
}

describe_coeftest <- function(value, locals, name, ...) {
  describe_coefficient_table(unclass(value), name, locals$x, identify_covariance(locals$vcov.))
}

TIDY_COLUMNS <- c(
  estimate = "coefficients", std.error = "std_errors", statistic = "t_values", p.value = "p_values", conf.low = "conf_low",
  conf.high = "conf_high"
)
TIDY_AOV_COLUMNS <- c(sumsq = "sum_sq", meansq = "mean_sq", statistic = "f", p.value = "p")
GLANCE_SCALARS <- c(
  r.squared = "r2", adj.r.squared = "adj_r2", statistic = "f", p.value = "p", df = "df_model", logLik = "log_lik", nobs = "n",
  df.residual = "df_residual", null.deviance = "null_deviance"
)

# Return `values` as a list with the names that `canonical_names` maps theirs to. Any other name is put in lower case.
rename_statistics <- function(values, canonical_names) {
  mapped_names <- canonical_names[names(values)]
  setNames(lapply(values, identity), ifelse(is.na(mapped_names), tolower(names(values)), mapped_names))
}

describe_tidy <- function(value, locals, name, ...) {
  models <- identify_model(locals$x)
  if (is.null(models) || isTRUE(locals$exponentiate)) return(NULL)
  statistics <- unclass(value)[names(value) != "term"]
  if (name == "tidy.aov") {
    return(list(create_result("anova", name, models, value$term, rename_statistics(statistics, TIDY_AOV_COLUMNS), settings = list(type = 1))))
  }
  settings <- if ("conf.low" %in% names(value)) {
    list(level = locals$conf.level, method = if (inherits(locals$x, "glm")) "profile" else "wald")
  }
  columns <- rename_statistics(statistics, TIDY_COLUMNS)
  list(create_result("coefficients", name, models, value$term, columns, settings = settings, covariance = CLASSICAL_COVARIANCE))
}

describe_glance <- function(value, locals, name, ...) {
  models <- identify_model(locals$x)
  if (is.null(models)) return(NULL)
  scalars <- rename_statistics(unclass(value), GLANCE_SCALARS)
  if (!is.null(scalars[["df.null"]])) scalars$df_model <- scalars[["df.null"]] - scalars[["df_residual"]]
  scalars$df.null <- NULL
  list(create_result("coefficients", name, models, scalars = scalars))
}

# ---- Covariances ----

CLASSICAL_COVARIANCE <- list(settings = list(covariance = "classical"))
UNKNOWN_COVARIANCE <- list(settings = list(covariance = "unknown"))

# meatCL() resolves the `cluster` of vcovCL(). Resolving a formula again would evaluate the model's data again.
after_cluster_meat <- function(locals, ...) state$cluster_locals <- locals

describe_covariance <- function(value, locals, name, call) {
  fit <- locals[[names(formals(get(name, topenv(locals))))[1]]]
  models <- identify_model(fit)
  # With sandwich = FALSE, the value is only the meat.
  if (is.null(models) || !is.matrix(value) || isFALSE(locals$sandwich) || is.null(rownames(value))) return(NULL)
  columns <- setNames(lapply(seq_len(ncol(value)), function(index) value[, index]), paste0("vcov.", seq_len(ncol(value)) - 1))
  state$last_covariance <- extract_covariance_settings(fit, locals, name, call)
  columns <- c(list(std_errors = sqrt(diag(value))), columns)
  list(create_result("covariance", name, models, rownames(value), columns, covariance = state$last_covariance))
}

extract_covariance_settings <- function(fit, locals, name, call) {
  if (startsWith(name, "vcov.")) return(CLASSICAL_COVARIANCE)
  if (name == "vcovCL") return(extract_cluster_settings(fit, state$cluster_locals))
  describe_hac <- function(covariance, default_adjust) {
    adjustment <- if (locals$adjust != default_adjust) paste("adjust =", locals$adjust)
    list(covariance = covariance, prewhitened = tolower(locals$prewhite > 0), adjustment = adjustment)
  }
  settings <- switch(
    name,
    sandwich = list(covariance = if (length(call) == 2) "HC0" else "unknown"),
    vcovHC.default = list(
      covariance = if (is.null(locals$omega)) switch(locals$type, const = "classical", HC = "HC0", locals$type) else "unknown"
    ),
    hccm.lm = list(covariance = toupper(locals$type)),
    NeweyWest = c(describe_hac("newey-west", FALSE), list(lag = locals$lag)),
    vcovHAC.default = ,
    kernHAC = describe_hac("hac", TRUE),
    weave = describe_hac("hac", FALSE),
    list(covariance = tolower(name))
  )
  list(settings = settings)
}

# `locals` are those of meatCL(), where `cluster` has the `p` dimensions and then their intersections.
extract_cluster_settings <- function(fit, locals) {
  clusters <- lapply(as.list(locals$cluster)[seq_len(locals$p)], function(cluster) match(cluster, unique(cluster)) - 1)
  adjustment <- c(
    if (locals$type != if (has_class(fit, "lm")) "HC1" else "HC0") paste("type =", locals$type),
    if (!locals$cadjust) "cadjust = FALSE"
  )
  list(settings = list(covariance = "cluster", adjustment = adjustment), clusters = clusters)
}

# Return the settings and clusters of `estimator`, a test's covariance argument: NULL, a matrix, or a function that the
# test has just called.
identify_covariance <- function(estimator) {
  if (is.null(estimator)) return(CLASSICAL_COVARIANCE)
  covariance <- if (!is.function(estimator)) {
    get_cached_records(estimator)[[1]][c("settings", "clusters")]
  } else if (returns_hooked_covariance(estimator)) {
    state$last_covariance
  }
  if (is.null(covariance)) UNKNOWN_COVARIANCE else covariance
}

# Return whether the function `estimator` is a hooked estimator, or ends by calling one.
returns_hooked_covariance <- function(estimator) {
  package_names <- lapply(RESULT_FUNCTIONS, function(functions) sub("[.](lm|glm|aov|default)$", "", functions$describe_covariance))
  package <- environmentName(environment(estimator))
  if (package %in% names(package_names)) {
    return(any(vapply(mget(package_names[[package]], environment(estimator), ifnotfound = list(NULL)), identical, NA, estimator)))
  }
  code <- body(estimator)
  while (get_call_name(code) %in% c("{", "return")) code <- code[[length(code)]]
  get_call_name(code) %in% unlist(package_names)
}

# ---- Intervals and predictions ----

describe_interval <- function(value, locals, name, ...) {
  is_profile <- name == "confint.glm"
  # confint.glm() replaces `object` by its profile.
  fit <- if (inherits(locals$object, "profile")) attr(locals$object, "original.fit") else locals$object
  describe_interval_table(value, name, fit, list(level = locals$level, method = if (is_profile) "profile" else "wald"))
}

describe_coefci <- function(value, locals, name, ...) {
  describe_interval_table(value, name, locals$x, list(level = locals$level, method = "wald"), identify_covariance(locals$vcov.))
}

describe_interval_table <- function(table, name, fit, settings, covariance = NULL) {
  models <- identify_model(fit)
  if (is.null(models) || !is.matrix(table) || ncol(table) != 2 || !nrow(table)) return(NULL)
  columns <- list(conf_low = table[, 1], conf_high = table[, 2])
  list(create_result("interval", name, models, rownames(table), columns, settings = settings, covariance = covariance))
}

describe_prediction <- function(value, locals, name, ...) {
  fit <- locals$object
  models <- identify_model(fit)
  is_glm <- inherits(fit, "glm")
  # predict.glm() calls predict.lm(), whose "response" is then the link scale.
  if (is.null(models) || is_glm != (name == "predict.glm") || locals$type == "terms") return(NULL)
  parts <- if (is.list(value)) value else list(fit = value)
  if (!NROW(parts$fit) || NROW(parts$fit) > MAX_PREDICTION_ROWS) return(NULL)
  settings <- list(scale = if (is_glm && fit$family$link != "identity") locals$type else "response")
  columns <- list(fit = parts$fit)
  if (is.matrix(parts$fit)) {
    bound_names <- paste0(if (locals$interval == "confidence") "conf" else "pred", c("_low", "_high"))
    columns <- setNames(lapply(1:3, function(index) parts$fit[, index]), c("fit", bound_names))
    settings$level <- locals$level
  }
  describe <- function(columns, scalars = list()) list(create_result("prediction", name, models, NULL, columns, scalars, settings))
  if (!is.list(value)) return(describe(columns))
  cache_records(value$fit, describe(columns))
  cache_records(value$se.fit, describe(list(std_errors = value$se.fit)))
  scalars <- if (is_glm) list(dispersion = value$residual.scale^2) else list(sigma = value$residual.scale, df_residual = value$df)
  describe(c(columns, list(std_errors = value$se.fit)), scalars)
}
