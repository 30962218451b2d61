# Recognise printed text that is not a result: previews of data, timings, traces and the state of the session.

# Neither the value of these functions nor what they print is a result.
NON_RESULT_FUNCTIONS <- c(
  "str", "glimpse", "dim", "names", "colnames", "skim", "View", "view", "spec", "sessionInfo", "session_info", "R.Version",
  "packageVersion", "citation", "library", "require", "requireNamespace", "loadNamespace", "p_load", "install.packages",
  "set.seed", "dev.off", "dev.cur", "dev.copy", "par", "options", "getwd", "setwd", "list.files", "ls", "gc",
  "txtProgressBar", "setTxtProgressBar", "close.txtProgressBar", "download.file", "toc"
)
# What these functions print is not a result, but their value is.
TRACING_FUNCTIONS <- c("step", "stepAIC", "glm", "nls", "optim", "multinom", "nnet", "mice", "pblapply", "pbsapply", "close")
TIMING_FUNCTIONS <- c("Sys.time", "Sys.Date", "proc.time", "system.time")
READER_PATTERN <- "^(read[._].*|fread|import|vroom)$"
READERS <- list(utils = "read.table", readr = c("read_csv", "read_tsv", "read_delim"), readxl = "read_excel", haven = c("read_dta", "read_sav"))
MAX_REMEMBERED_DATA_SETS <- 8
# A data frame that only these functions and the readers produced is data, not a table of results.
PREPARATION_FUNCTIONS <- c(
  "", "<-", "=", "(", "{", "[", "[[", "$", "::", "%>%", "%<>%", ":=", "~", ":", "+", "-", "*", "/", "^", "%%", "%in%", "==", "!=",
  "<", ">", "<=", ">=", "&", "|", "!", "c", "list", "log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "ifelse", "if_else",
  "case_when", "factor", "as.factor", "relevel", "levels", "cut", "scale", "as.numeric", "as.integer", "as.character",
  "as.Date", "is.na", "na.omit", "drop_na", "complete.cases", "subset", "transform", "within", "filter", "select", "mutate",
  "rename", "arrange", "order", "distinct", "merge", "left_join", "inner_join", "rbind", "cbind", "bind_rows", "data.frame",
  "tibble", "as.data.frame", "as_tibble", "as.data.table", "names", "colnames", "clean_names", "file.path", "here", "paste",
  "paste0", "rep", "seq", "seq_len", "rnorm", "runif", "rbinom", "rpois", "sample", "head", "tail", "data"
)

# Return `code` without parentheses, print() or a suppress function around it, and with a final %>% as a plain call.
unwrap_code <- function(code) {
  name <- get_call_name(code)
  if (name == "%>%") {
    step <- as.list(normalize_call(code[[3]]))
    return(unwrap_code(as.call(c(step[[1]], code[[2]], step[-1]))))
  }
  wrappers <- c("(", "print", "suppressMessages", "suppressWarnings", "suppressPackageStartupMessages")
  if (name %in% wrappers && length(code) > 1) unwrap_code(code[[2]]) else code
}

# Return whether `code` is a data set as it was read or as a package provides it.
is_raw_data <- function(code) {
  code <- unwrap_code(code)
  if (!is.name(code)) return(grepl(READER_PATTERN, get_call_name(code)))
  name <- as.character(code)
  if (!is.null(state$variables[[name]])) return(isTRUE(state$variables[[name]]$is_raw_data))
  !exists(name, globalenv(), inherits = FALSE) && is.data.frame(get0(name, globalenv()))
}

hook_readers <- function() {
  lapply(names(READERS), function(package) run_when_loaded(package, function() {
    for (name in READERS[[package]]) add_exit_hook(package, name, "after_read")
  }))
}

# Keep the latest data sets, to recognise them by value inside a function, whose variables are not tracked.
after_read <- function(value, ...) {
  if (is.data.frame(value)) state$read_data <- utils::head(c(list(value), state$read_data), MAX_REMEMBERED_DATA_SETS)
}

is_read_data <- function(value) any(vapply(state$read_data, identical, NA, value))

# Return whether `code`, which reads the variables `reads`, depends on the clock and on no other variable or statistic.
is_timing <- function(code, reads = scan_code(code)$reads) {
  if (get_call_name(code) == "system.time") return(TRUE)
  is_clock <- vapply(reads, function(name) {
    if (is.null(state$variables[[name]])) name %in% TIMING_FUNCTIONS else isTRUE(state$variables[[name]]$is_timing)
  }, NA)
  any(is_clock) && all(vapply(reads[!is_clock], is_base_function, NA))
}

# Return the fields of a variable that this file uses. `code` is its value, or NULL if it has no plain assignment.
describe_assigned_value <- function(code, reads) {
  if (!is.null(code)) list(is_raw_data = is_raw_data(code), is_timing = is_timing(code, reads))
}

# Return whether `value`, which the script prints, is not a result. `code` computed it, in the environment `caller`.
is_preview <- function(code, value, caller) {
  code <- unwrap_code(code)
  name <- get_call_name(code)
  if (name %in% NON_RESULT_FUNCTIONS && is.null(state$variables[[name]])) return(TRUE)
  if (inherits(value, c("proc_time", "sessionInfo")) || is_timing(code)) return(TRUE)
  if (name == "summary" && identical(oldClass(value), "table") && is.character(value)) return(TRUE) # of a data frame
  is_excerpt <- name %in% c("head", "tail")
  if (!is.data.frame(value) && !(is_excerpt && is.matrix(value))) return(FALSE)
  # The first rows after sorting are the largest or the smallest.
  if (is_excerpt && any(c("order", "arrange") %in% all.names(code))) return(FALSE)
  data_code <- if (is_excerpt) code[[2]] else code
  if (is.name(data_code) && is_read_data(get0(as.character(data_code), caller))) return(TRUE)
  scan <- scan_code(code)
  # The table does not have the variables of a function, nor those that the running statement assigns.
  is_tracked <- identical(caller, globalenv()) && !any(scan$reads %in% state$statement$scan$assigns)
  if (!is_excerpt) return(is_tracked && is_raw_data(code))
  dependencies <- if (is_tracked) merge_dependencies(list(scan, find_dependencies(scan$reads))) else get_statement_dependencies()
  if (length(dependencies$models)) return(FALSE)
  other_functions <- setdiff(dependencies$functions, c(PREPARATION_FUNCTIONS, "print"))
  is_known <- !is_tracked || all(scan$reads %in% names(state$variables) | !scan$reads %in% names(globalenv()))
  (is_known && all(grepl(READER_PATTERN, other_functions))) || (is_tracked && is_modified_data(code[[2]]))
}

# Return whether `code` is a variable that was read from a file and still has all its rows, whatever columns were added.
is_modified_data <- function(code) {
  row_count <- if (is.name(code)) state$raw_row_counts[[as.character(code)]]
  !is.null(row_count) && identical(nrow(get0(as.character(code), globalenv())), row_count)
}

# Store the row count of each data set that `statement` read.
store_raw_row_counts <- function(statement) {
  for (name in statement$scan$assigns) {
    if (isTRUE(state$variables[[name]]$is_raw_data)) {
      state$raw_row_counts[[name]] <- nrow(get0(name, globalenv()))
    } else if (!name %in% statement$scan$reads) {
      state$raw_row_counts[[name]] <- NULL
    }
  }
}
