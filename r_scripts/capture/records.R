# Report a fitted model to Python, as one record for each response.

# `cause` is a Cause of harness/audit/capture_types.py.
report_unchecked <- function(location, name, cause, detail = "") {
  state$is_statement_reported <- TRUE
  add_model_dependency(location)
  write_event("unchecked", location = location, name = name, cause = cause, detail = detail)
}

# Write the event for `fit`, which the function `name` returned at `location`. `model_frame` and `data` are those that
# were captured during the call, if any.
report_fit <- function(fit, location, name, frames = NULL, model_frame = NULL, data = NULL) {
  add_model_dependency(location)
  extractor <- find_extractor(fit)
  if (is.null(extractor)) return(report_unchecked(location, name, "kind"))
  identity <- extractor$identify_call(fit, name, frames)
  if (!is.null(identity$cause)) return(report_unchecked(location, identity$name, identity$cause))
  state$is_statement_reported <- TRUE
  records <- if (consume_run_quota(fit, location)) build_records(fit, extractor, model_frame, data)
  if (!is.null(records)) register_model(fit)
  write_event(
    "fit", location = location, name = identity$name, signature = records[[1]]$formula, records = records,
    is_random = is_fit_random(fit, name, data)
  )
}

# Count this run of the call at `location`, and return whether it is within the limits of harness/audit/fit_collection.py.
consume_run_quota <- function(fit, location) {
  cell_count <- as.double(length(get_component(fit, "residuals"))) * NROW(get_component(fit, "coefficients"))
  usage <- utils::gethash(state$usage, location, c(runs = 0, cells = 0)) + c(1, cell_count)
  utils::sethash(state$usage, location, usage)
  limits <- state$limits
  usage[["runs"]] <= limits[["min_runs"]] ||
    (usage[["runs"]] <= limits[["max_runs"]] && usage[["cells"]] <= limits[["max_cells"]])
}

# Return, for each response of `fit`, its record or list(error = message).
build_records <- function(fit, extractor, model_frame, data) {
  response_names <- extractor$list_responses(fit)
  lapply(seq_along(response_names), function(response_index) {
    warnings <- character()
    collect_warning <- function(condition) {
      warnings <<- union(warnings, conditionMessage(condition))
      invokeRestart("muffleWarning")
    }
    tryCatch(
      {
        record <- withCallingHandlers(build_record(fit, extractor, model_frame, data, response_index), warning = collect_warning)
        c(record, list(response = response_names[[response_index]], warnings = warnings))
      },
      error = function(error) list(error = conditionMessage(error))
    )
  })
}

build_record <- function(fit, extractor, model_frame, data, response_index) {
  if (is.null(model_frame)) model_frame <- extractor$get_model_frame(fit)
  terms <- attr(model_frame, "terms")
  data_rows <- match_data_rows(data, model_frame, terms)
  omitted_rows <- get_component(fit, "na.action")
  attr(model_frame, "row.names") <- if (is.null(data_rows)) get_row_indices(model_frame, omitted_rows) else data_rows
  # With na.exclude, R would pad each result with the omitted rows.
  if (!is.null(omitted_rows) && is.list(fit)) fit$na.action <- NULL
  list(
    model_class = extractor$model_class,
    settings = lapply(extractor$get_settings(fit), as.character),
    formula = deparse1(formula(terms)),
    arguments = deparse_arguments(fit, model_frame),
    values = extractor$extract_values(fit, model_frame, response_index),
    data = if (!is.null(data_rows)) describe_data(data, data_rows)
  )
}

# Return the source text of the weights, subset and offset of `fit`. do.call() puts values in the call, and those are
# not deparsed.
deparse_arguments <- function(fit, model_frame) {
  call <- as.list(get_component(fit, "call"))
  arguments <- call[intersect(c("weights", "subset", "offset"), names(call))]
  if (is.null(model.weights(model_frame))) arguments$weights <- NULL
  lapply(Filter(Negate(is.null), arguments), function(code) if (is.language(code)) deparse1(code) else "<values>")
}

# Return the index in `data` of each row of `model_frame`, or NULL if the rows did not come from a data frame.
match_data_rows <- function(data, model_frame, terms) {
  if (!is.data.frame(data)) return(NULL)
  data_row_names <- attr(data, "row.names")
  model_row_names <- attr(model_frame, "row.names")
  rows <- match(model_row_names, data_row_names)
  # A row that a subset selects twice is named "7", then "7.1".
  is_repeated <- is.na(rows)
  rows[is_repeated] <- match(sub("[.][0-9]+$", "", model_row_names[is_repeated]), data_row_names)
  if (!anyNA(rows) && any(all.vars(terms) %in% names(data))) rows
}

# Return the index of each row of `model_frame` in the model's variables, of which `omitted_rows` were dropped.
get_row_indices <- function(model_frame, omitted_rows) {
  row_names <- attr(model_frame, "row.names")
  if (is.character(row_names)) setdiff(seq_len(nrow(model_frame) + length(omitted_rows)), omitted_rows) else row_names
}

# Return the fields of DataRows in harness/audit/capture_types.py, with indices from 0.
describe_data <- function(data, rows) {
  missing_rows <- lapply(unclass(data), function(column) {
    is_missing <- if (is.atomic(column) || is.list(column)) is.na(column) else FALSE
    which(if (is.matrix(is_missing)) rowSums(is_missing) > 0 else is_missing) - 1
  })
  list(row_count = nrow(data), rows = rows - 1, missing = missing_rows[lengths(missing_rows) > 0])
}
