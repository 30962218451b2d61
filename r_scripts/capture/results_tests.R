# The describers of ANOVA tables, model comparisons and hypothesis tests. results.R describes their arguments.

# ---- ANOVA tables ----

ANOVA_COLUMNS <- c(
  "Sum Sq" = "sum_sq", "Sum of Sq" = "sum_sq", "Mean Sq" = "mean_sq", "F value" = "f", "F values" = "f", "LR Chisq" = "chisq",
  LRT = "chisq", "scaled dev." = "chisq", "Pr(>F)" = "p", "Pr(>Chi)" = "p", "Pr(>Chisq)" = "p", "Resid. Df" = "df_residual",
  Res.Df = "df_residual", "Resid. Dev" = "residual_deviance", LogLik = "log_lik", "#Df" = "parameter_count"
)

create_anova_result <- function(table, name, models, settings, ...) {
  columns <- rename_statistics(table, ANOVA_COLUMNS)
  if ("p" %in% names(columns)) {
    is_wald <- "Chisq" %in% names(table)
    settings$test <- if ("f" %in% names(columns)) "F" else if ("rao" %in% names(columns)) "Rao" else if (is_wald) "Wald" else "LR"
  }
  create_result("anova", name, models, trimws(rownames(table)), columns, settings = settings, ...)
}

describe_aov_summary <- function(value, locals, name, ...) {
  models <- identify_model(locals$object)
  if (is.null(models) || length(value) != 1) return(NULL)
  records <- list(create_anova_result(value[[1]], name, models, list(type = 1)))
  cache_records(value[[1]], records)
  records
}

describe_anova <- function(value, locals, name, ...) {
  if (!any(c("Res.Df", "Resid. Df") == names(value)[1])) {
    models <- identify_model(locals$object)
    return(if (!is.null(models)) list(create_anova_result(value, name, models, list(type = 1))))
  }
  # Both methods have evaluated `...`, to look for other models.
  fits <- c(list(locals$object), Filter(is.list, eval(quote(list(...)), locals)))
  test <- if ("F" %in% names(value)) "nested-f" else if ("Rao" %in% names(value)) "rao" else "nested-lr"
  # Each F statistic is scaled by the largest model's variance.
  if (length(fits) == nrow(value)) describe_comparisons(value, name, fits, test, denominator_df = min(value[[1]]))
}

describe_drop1 <- function(value, locals, name, ...) {
  models <- identify_model(locals$object)
  if (!is.null(models)) list(create_anova_result(value, name, models, list(type = "drop1")))
}

describe_car_anova <- function(value, locals, name, ...) {
  # With a covariance matrix, the other methods return the value of Anova.default().
  is_wald <- name == "Anova.default"
  if (!is_wald && !"Sum Sq" %in% names(value) && !is.null(get_cached_records(value))) return(get_cached_records(value))
  fit <- locals$mod
  models <- identify_model(fit)
  if (is.null(models) || !has_class(value, c("anova", "data.frame"))) return(NULL)
  settings <- list(type = if (any(grepl("Type III", attr(value, "heading"), fixed = TRUE))) 3 else 2)
  if (settings$type == 3 && any(attr(fit$terms, "order") > 1)) settings$contrasts <- identify_contrasts(fit)
  list(create_anova_result(value, name, models, settings, covariance = if (is_wald) identify_covariance(locals$vcov.)))
}

# Return "treatment" or "sum" if every factor of `fit` has contrasts of that kind, or else NULL.
identify_contrasts <- function(fit) {
  kinds <- vapply(fit$contrasts, function(contrast) {
    if (is.character(contrast)) return(sub("^contr[.]", "", contrast))
    has_values <- function(expected) identical(as.double(contrast), as.double(expected))
    if (has_values(contr.sum(nrow(contrast)))) "sum" else if (has_values(contr.treatment(nrow(contrast)))) "treatment" else ""
  }, "")
  Find(function(kind) length(kinds) && all(kinds == kind), c("treatment", "sum"))
}

# ---- Comparisons of models ----

# waldtest() and lrtest() keep their models in `objects`, including those that they fitted from a formula or a term.
describe_lmtest_comparison <- function(value, locals, name, ...) {
  if (name == "lrtest.default") return(describe_comparisons(value, name, locals$objects, "nested-lr"))
  describe_comparisons(value, name, locals$objects, get_wald_test_name(value), identify_covariance(locals$vcov))
}

describe_linear_hypothesis <- function(value, locals, name, ...) {
  if (!is.null(locals$coef.) && !identical(locals$coef., coef(locals$model))) return(NULL)
  describe_comparisons(value, name, list(NULL, locals$model), get_wald_test_name(value), identify_covariance(locals$vcov.))
}

get_wald_test_name <- function(table) if ("F" %in% names(table)) "nested-f" else "wald-chisq"

# Return a record for each pair of consecutive rows of `table`. `fits` has the model of each row, or NULL. A record has
# the larger model's statistics and the differences, which determine those of the smaller model.
describe_comparisons <- function(table, name, fits, test, covariance = NULL, denominator_df = NULL) {
  columns <- rename_statistics(table, ANOVA_COLUMNS)
  statistic_names <- intersect(c("f", "chisq", "rao"), names(columns))
  known_names <- c("df", "p", "sum_sq", "rss", "deviance", "residual_deviance", "df_residual", "log_lik", "parameter_count")
  # Models with equal degrees of freedom are not nested.
  if (!all(names(columns) %in% c(known_names, statistic_names)) || nrow(table) < 2 || any(columns[["df"]][-1] == 0)) return(NULL)
  records <- lapply(2:nrow(table), function(row) {
    pair <- Filter(Negate(is.null), fits[c(row - 1, row)])
    models <- unlist(lapply(pair, identify_model), recursive = FALSE)
    if (!length(models) || !all(vapply(pair, has_model_class, NA))) return(NULL)
    direction <- sign(columns[["df"]][row])
    get_difference <- function(name) columns[[name]][row] * direction
    get_larger <- function(name) columns[[name]][if (direction > 0) row else row - 1]
    scalars <- list(
      statistic = if (length(statistic_names)) columns[[statistic_names[1]]][row], p = columns[["p"]][row], df = get_difference("df"),
      df2 = if (test == "nested-f") c(denominator_df, get_larger("df_residual"))[1], sum_sq = get_difference("sum_sq"),
      rss = get_larger("rss"), deviance = get_larger("residual_deviance"), log_lik = get_larger("log_lik"),
      parameter_count = get_larger("parameter_count")
    )
    if (!identical(as.double(scalars$df2), as.double(get_larger("df_residual")))) scalars$df_residual <- get_larger("df_residual")
    if ("deviance" %in% names(columns)) {
      # The difference in deviance is the statistic only if the dispersion is 1.
      is_statistic <- !length(statistic_names) && pair[[1]]$family$family %in% c("binomial", "poisson")
      scalars[[if (is_statistic) "statistic" else "sum_sq"]] <- get_difference("deviance")
    }
    create_result("test", name, models, scalars = scalars, settings = list(test = test), covariance = covariance)
  })
  if (all(lengths(records) > 0)) records
}

# ---- Hypothesis tests ----

# A pattern of an htest's `method`, and the test's name and function. The first that matches applies.
HTEST_METHODS <- list(
  "^Welch Two Sample t-test" = c("welch-t", "t.test"), "^Two Sample t-test" = c("pooled-t", "t.test"),
  "^Paired t-test" = c("paired-t", "t.test"), "^One Sample t-test" = c("one-sample-t", "t.test"),
  "^Pearson's product-moment" = c("pearson", "cor.test"), "^Spearman's rank" = c("spearman", "cor.test"),
  "^Kendall's rank" = c("kendall", "cor.test"), "^Pearson's Chi-squared|^Chi-squared test for given" = c("chi-squared", "chisq.test"),
  "^Fisher's Exact" = c("fisher", "fisher.test"), "^Wilcoxon rank sum" = c("mann-whitney", "wilcox.test"),
  "^Wilcoxon signed rank" = c("signed-rank", "wilcox.test"), "^Kruskal-Wallis" = c("kruskal", "kruskal.test"),
  "^Shapiro-Wilk" = c("shapiro", "shapiro.test"), "sample Kolmogorov-Smirnov" = c("ks", "ks.test"),
  "^Exact binomial" = c("binomial", "binom.test"), "^[0-9]+-sample .*proportions" = c("proportion", "prop.test"),
  "^McNemar's" = c("mcnemar", "mcnemar.test"), "^Bartlett test" = c("bartlett", "bartlett.test"),
  "^One-way analysis of means [(]not" = c("welch-anova", "oneway.test"), "^One-way analysis of means" = c("one-way-anova", "oneway.test"),
  "^Friedman" = c("friedman", "friedman.test"), "^F test to compare two variances" = c("variance-f", "var.test"),
  "Breusch-Pagan" = c("breusch-pagan", "bptest"), "^Breusch-Godfrey" = c("breusch-godfrey", "bgtest"),
  "^Durbin-Watson" = c("durbin-watson", "dwtest"), "^RESET" = c("reset", "resettest")
)
HTEST_PARAMETERS <- c("num df" = "df", "denom df" = "df2", df1 = "df")
HTEST_ALTERNATIVES <- c(two.sided = "two-sided", "two-sided" = "two-sided", less = "less", greater = "greater")

describe_htest <- function(value, models = list(), ...) {
  method <- trimws(gsub("\\s+", " ", paste(value$method, collapse = " ")))
  pattern <- Find(function(pattern) grepl(pattern, method), names(HTEST_METHODS))
  identity <- if (is.null(pattern)) c(tolower(method), "htest") else HTEST_METHODS[[pattern]]
  parameters <- as.list(value$parameter)
  parameters <- if (is.null(names(parameters))) number_values(parameters, "parameter") else rename_statistics(parameters, HTEST_PARAMETERS)
  stopifnot(length(value$conf.int) %in% c(0, 2))
  scalars <- c(
    number_values(value$statistic, "statistic"), parameters, number_values(value$p.value, "p"), number_values(value$estimate, "estimate"),
    list(conf_low = value$conf.int[1], conf_high = value$conf.int[2])
  )
  is_rank_test <- identity[1] %in% c("mann-whitney", "signed-rank")
  has_correction_option <- is_rank_test || identity[1] %in% c("chi-squared", "proportion", "mcnemar")
  settings <- list(
    test = identity[1], alternative = na.omit(HTEST_ALTERNATIVES[as.character(value$alternative)]),
    correction = if (has_correction_option) tolower(grepl("with (Yates' )?continuity correction", method)),
    exact = if (is_rank_test || identity[1] == "ks") tolower(grepl("exact", method, ignore.case = TRUE)),
    level = attr(value$conf.int, "conf.level"), null_value = if (any(value$null.value != 0)) value$null.value
  )
  if (length(names(value$estimate)) == 2) settings[c("estimate_name", "estimate2_name")] <- names(value$estimate)
  record <- create_result("test", identity[2], models, scalars = scalars, settings = settings)
  if (length(record$scalars)) list(record)
}

# Return `values` as a list with the names `name`, `name`2, `name`3 and so on.
number_values <- function(values, name) {
  setNames(as.list(values), paste0(name, c("", seq_along(values)[-1]))[seq_along(values)])
}

# The first argument of lmtest's diagnostic tests is a model or a formula.
describe_diagnostic_test <- function(value, locals, ...) describe_htest(value, as.list(identify_model(locals$formula)))
