# The entry points of harness/rbridge/worker.py. They need fit.R and post_estimation.R.

# Attach the packages that formulas use, set the collation, and return R's version.
prepare_session <- function() {
  library(stats)
  library(splines)
  # Levels sort as in an English locale, whichever locales this machine has.
  if (capabilities("ICU")) icuSetCollate(locale = "en_US") else Sys.setlocale("LC_COLLATE", "en_US.UTF-8")
  # The worker is killed rather than quit, so R would never remove this.
  unlink(tempdir(), recursive = TRUE)
  as.character(getRversion())
}

# Return an environment with no parent that holds only the functions and constants in `allowed_names`.
create_sandbox <- function(allowed_names) {
  # model.frame() evaluates the variables in a call to list(), and range() looks for its method where it is called.
  env <- list2env(mget(c(allowed_names, "list", "range.default"), globalenv(), inherits = TRUE), parent = emptyenv())
  env$`::` <- function(package, name) get(as.character(substitute(name)), env)
  env
}

# Return a data frame of `columns`. `table` has the indices and names of those to use, and the row count.
build_data_frame <- function(columns, table) {
  structure(columns[table$columns], names = table$names, row.names = c(NA, -as.integer(table$rows)), class = "data.frame")
}

# Fit the model of `job`, which harness/engines/r.py builds, and return its statistics and, if requested, its design.
run_case <- function(columns, sandbox, job) {
  if (length(job$libraries)) .libPaths(c(job$libraries, .libPaths()))
  # The entry with no name is the default for unordered factors.
  is_default <- names(job$contrasts) == ""
  options(contrasts = c(c(unlist(job$contrasts[is_default]), "contr.treatment")[[1]], "contr.poly"))
  family <- if (length(job$family)) getExportedValue("stats", job$family[1])(link = job$family[2])
  fit_to_data <- function(data, code = job$code, contrasts = job$contrasts[!is_default]) {
    fit_model(data, code, if (job$is_validated) sandbox else globalenv(), contrasts, family)
  }
  data <- build_data_frame(columns, job$table)
  fit <- fit_to_data(data)

  extra_statistics <- list()
  if (!is.null(job$test)) extra_statistics <- c(extra_statistics, compute_test_statistics(fit, build_data_frame(columns, job$test), job$test$has_response))
  if (!is.null(job$folds)) {
    rows <- data[columns[[job$folds$rows]], , drop = FALSE]
    refit <- function(data) fit_to_data(data, job$code[names(job$code) != "subset"])
    extra_statistics <- c(extra_statistics, compute_fold_statistics(fit, rows, columns[[job$folds$folds]], refit))
  }
  if (!is.null(job$anova)) extra_statistics <- c(extra_statistics, compute_anova_statistics(fit, job$anova))
  if (!is.null(job$against)) {
    reduced_fit <- fit_to_data(build_data_frame(columns, job$against$table), job$against$code, job$against$contrasts)
    extra_statistics <- c(extra_statistics, compute_nested_statistics(fit, reduced_fit))
  }
  covariance <- if (!is.null(job$vcov)) {
    compute_robust_covariance(fit, list(kind = job$vcov$kind, lag = job$vcov$lag, clusters = unlist(columns[job$vcov$clusters])))
  }
  statistics <- extract_statistics(fit, covariance, Filter(Negate(is.null), extra_statistics), for_golden = job$for_goldens)
  c(statistics, if (job$with_design) extract_design(fit))
}

# Return the value and the warnings of `callback(...)`, or its error message.
call_with_conditions <- function(callback, ...) {
  warnings <- character()
  collect_warning <- function(w) {
    warnings <<- union(warnings, conditionMessage(w))
    invokeRestart("muffleWarning")
  }
  tryCatch(
    list(value = withCallingHandlers(callback(...), warning = collect_warning), warnings = warnings),
    error = function(e) list(error = conditionMessage(e))
  )
}
