# Report the results that a script prints or computes. harness/audit/r_results.py reads the events.
#
# A hook on each function of RESULT_FUNCTIONS builds the records of its return value, and caches them by that value. A
# printed value is looked up in the cache, so one that the script has changed is not recognised.

# For each call site, how many values are recognised, and how many are reported without being printed.
MAX_RECOGNISED_RESULTS <- 200
MAX_COMPUTED_RESULTS <- 20
MAX_PREDICTION_ROWS <- 1e6
MAX_CACHED_ROWS <- 1e5 # R prints no more by default, and row names are slow to hash
MAX_CACHE_ENTRIES <- 5000
MAX_CACHE_CELLS <- 5e6

# By package, the name of a describer and the functions that it applies to. A describer is called with the return
# `value`, the function's `locals` and its `name` and `call`, and returns a list of records, or NULL. It may read only
# the arguments that the function has evaluated.
RESULT_FUNCTIONS <- list(
  stats = list(
    describe_summary = c("summary.lm", "summary.glm"),
    describe_aov_summary = "summary.aov",
    describe_interval = c("confint.lm", "confint.glm", "confint.default"),
    describe_prediction = c("predict.lm", "predict.glm"),
    describe_covariance = c("vcov.lm", "vcov.glm", "vcov.aov"),
    describe_anova = c("anova.lm", "anova.glm"),
    describe_drop1 = c("drop1.lm", "drop1.glm"),
    describe_htest = paste0(c(
      "t", "cor", "wilcox", "chisq", "fisher", "kruskal", "shapiro", "ks", "binom", "prop", "mcnemar", "bartlett",
      "oneway", "friedman", "var"
    ), ".test")
  ),
  sandwich = list(describe_covariance = c(
    "sandwich", "vcovHC.default", "vcovCL", "NeweyWest", "vcovHAC.default", "kernHAC", "weave", "vcovPL", "vcovPC",
    "vcovOPG", "vcovBS", "vcovJK"
  )),
  lmtest = list(
    describe_coeftest = c("coeftest.default", "coeftest.glm"),
    describe_coefci = c("coefci.default", "coefci.glm"),
    describe_lmtest_comparison = c("waldtest.default", "lrtest.default"),
    get_cached_records = "waldtest.lm",
    describe_diagnostic_test = c("bptest", "bgtest", "dwtest", "resettest")
  ),
  car = list(
    describe_covariance = "hccm.lm",
    describe_car_anova = c("Anova.lm", "Anova.glm", "Anova.default"),
    describe_linear_hypothesis = c("linearHypothesis.lm", "linearHypothesis.default"),
    get_cached_records = c("Anova.aov", "linearHypothesis.glm")
  ),
  broom = list(
    describe_tidy = c("tidy.lm", "tidy.glm", "tidy.aov"),
    describe_glance = c("glance.lm", "glance.glm", "glance.aov")
  )
)

# These describe a model's own statistics, which explain no output that the model's record does not.
PRINT_ONLY_DESCRIBERS <- c("describe_summary", "describe_tidy", "describe_glance")

hook_results <- function() {
  for (table in c("describers", "result_counts", "exhausted_calls", "result_cache", "known_models")) state[[table]] <- utils::hashtab()
  state$cached_cell_count <- 0
  lapply(names(RESULT_FUNCTIONS), function(package) run_when_loaded(package, function() hook_result_functions(package)))
  run_when_loaded("sandwich", function() add_exit_hook("sandwich", "meatCL", "after_cluster_meat"))
}

hook_result_functions <- function(package) {
  namespace <- asNamespace(package)
  methods <- getNamespaceInfo(namespace, "S3methods")
  for (describer in names(RESULT_FUNCTIONS[[package]])) {
    for (name in RESULT_FUNCTIONS[[package]][[describer]]) {
      utils::sethash(state$describers, name, describer)
      add_result_hook(package, name)
      # The table of S3 methods may hold the function as it was before the hook.
      for (row in which(methods[, 3] == name)) {
        assign(name, namespace[[name]], topenv(environment(get(methods[[row, 1]], namespace)))$.__S3MethodsTable__.)
      }
    }
  }
}

# Add an exit hook that a call past MAX_RECOGNISED_RESULTS skips, since dispatching it takes longer than a t test.
add_result_hook <- function(package, name) {
  registration <- call("on.exit", build_dispatch_call(name, "after_result", quote(returnValue())), add = TRUE)
  prepend_code(package, name, bquote(
    if (!is.null(.AutoloadEnv$.r2check) && .AutoloadEnv$.r2check$before_result(.(name), sys.call())) .(registration)
  ))
}

# Return whether `call` of the function `name` needs its exit hook.
before_result <- function(name, call) {
  if (state$are_hooks_disabled) return(FALSE)
  if (is.null(utils::gethash(state$exhausted_calls, list(name, state$statement_index, call)))) return(TRUE)
  state$last_covariance <- NULL
  FALSE
}

after_result <- function(name, frame, locals, value) {
  describer <- utils::gethash(state$describers, name)
  if (describer == "describe_covariance") state$last_covariance <- NULL
  if (is.null(value)) return()
  # Locating a call is slow, so a loop is first bounded by the call's text.
  call <- sys.call(frame)
  call_count <- increment_count(list(name, state$statement_index, deparse(call, nlines = 1)))
  if (call_count == MAX_RECOGNISED_RESULTS) utils::sethash(state$exhausted_calls, list(name, state$statement_index, call), TRUE)
  if (call_count > MAX_RECOGNISED_RESULTS) return()
  # A value that cannot be described is compared as text, so an error here loses no check.
  records <- tryCatch(get(describer)(value = value, locals = locals, name = name, call = call), error = function(error) NULL)
  if (!length(records)) return()
  cache_records(value, records)
  if (call_count > MAX_COMPUTED_RESULTS || describer %in% PRINT_ONLY_DESCRIBERS) return()
  frames <- find_script_frames(frame)
  if (is.null(frames)) return()
  location <- locate_call(frames)
  if (increment_count(list(name, location)) <= MAX_COMPUTED_RESULTS) write_results(records, location, is_reported = FALSE)
}

# Write the records of `value`, which the script printed at `location`, and return whether it is a recognised result.
report_printed_result <- function(value, location) {
  records <- tryCatch(describe_printed_value(value), error = function(error) NULL)
  if (!length(records) || increment_count(list("printed", location)) > MAX_RECOGNISED_RESULTS) return(FALSE)
  write_results(records, location, is_reported = TRUE)
  TRUE
}

describe_printed_value <- function(value) {
  if (!is.list(value) && !is.double(value)) return(NULL)
  if (has_model_class(value)) return(describe_printed_model(value))
  if (has_class(value, "summary.lm") || has_class(value, "summary.glm")) return(describe_printed_summary(value))
  records <- get_cached_records(value)
  if (is.null(records) && has_class(value, "htest")) describe_htest(value) else records
}

write_results <- function(records, location, is_reported) {
  for (record in records) {
    record$is_random <- record$is_random || is_statement_random()
    write_event("result", location = location, is_reported = is_reported, record = record)
  }
}

increment_count <- function(key) utils::sethash(state$result_counts, key, utils::gethash(state$result_counts, key, 0) + 1)

# Return the fields of a ResultRecord. `models` is a list of coefficient vectors, and `covariance` a list of the
# settings and clusters of a covariance estimator. A NULL statistic or setting is omitted.
create_result <- function(kind, name, models = list(), labels = NULL, columns = list(), scalars = list(), settings = list(),
                          covariance = NULL) {
  columns <- columns[lengths(columns) > 0]
  scalars <- as.list(scalars[lengths(scalars) > 0])
  settings <- c(settings, covariance$settings)
  is_numeric <- function(values) is.numeric(values) || all(is.na(values))
  stopifnot(
    vapply(c(columns, scalars), is_numeric, NA), lengths(scalars) == 1, !anyDuplicated(names(columns)), !anyDuplicated(names(scalars))
  )
  list(
    kind = kind, name = sub("[.](lm|glm|aov|default)$", "", name), models = unname(models), labels = as.character(labels),
    columns = columns, scalars = scalars, settings = lapply(settings[lengths(settings) > 0], toString),
    clusters = unname(as.list(covariance$clusters)), is_random = is_statement_random()
  )
}

# ---- The cache ----

cache_records <- function(value, records) {
  if (any(lengths(records[[1]]$columns) > MAX_CACHED_ROWS)) return()
  cell_count <- sum(lengths(records[[1]]$columns), lengths(records[[1]]$clusters))
  state$cached_cell_count <- state$cached_cell_count + cell_count
  if (utils::numhash(state$result_cache) >= MAX_CACHE_ENTRIES || state$cached_cell_count > MAX_CACHE_CELLS) {
    utils::clrhash(state$result_cache)
    state$cached_cell_count <- cell_count
  }
  utils::sethash(state$result_cache, value, records)
}

get_cached_records <- function(value, ...) {
  if (NROW(value) > MAX_CACHED_ROWS) return(NULL)
  records <- utils::gethash(state$result_cache, value)
  if (is.null(records) && is.double(value)) utils::gethash(state$known_models, value) else records
}

# ---- Models ----

has_class <- function(value, classes) identical(as.vector(attr(value, "class")), classes)

has_model_class <- function(value) has_class(value, "lm") || has_class(value, c("glm", "lm")) || has_class(value, c("aov", "lm"))

# Record that `fit` is a model of the script, so that its coefficients and its results are recognised.
register_model <- function(fit) {
  if (!has_model_class(fit) || !length(fit$coefficients)) return()
  values <- fit$coefficients
  records <- list(create_result("coefficients", "coef", list(values), names(values), list(coefficients = values)))
  utils::sethash(state$known_models, values, records)
}

is_known_model <- function(fit) has_model_class(fit) && !is.null(utils::gethash(state$known_models, fit$coefficients))

# Return a list of the coefficients of `fit`, or NULL if it is not a registered model.
identify_model <- function(fit) if (is_known_model(fit)) list(fit$coefficients)
