# Track the statement that is running, and report how the script ends.

before_quit <- function(frame, ...) {
  # A quit() that is the script's last statement is a normal end.
  is_last <- state$statement_index == length(state$main_script$statements) && frame == 1 &&
    !any(c("{", "for", "while", "repeat") %in% all.names(state$main_script$statements[state$statement_index]))
  if (Sys.getpid() == state$main_process_id) write_event("quit", location = locate_call(frame), is_last = is_last)
}

get_top_level_location <- function() {
  span <- state$top_level_span
  list(file = span$code$path, line = span$lines[1], text = "", via_files = character(), via_lines = numeric())
}

# Report that the top-level statement `index` of the parsed file `code` is about to run.
begin_statement <- function(code, index) {
  state$last_inputs <- state$watched_frame <- NULL
  state$is_statement_reported <- FALSE
  report_package_versions()
  end_output_statements()
  if (index > length(code$statements)) return()
  state$top_level_span <- list(code = code, lines = code$spans[[index]])
  write_event("progress", location = get_top_level_location())
  begin_output_statement(code$statements[[index]], get_top_level_location())
  # At JIT level 3, R compiles a top-level loop without its source references, so identical calls in it would have
  # the same location.
  if (isTRUE(state$is_jit_lowered) && state$jit_level == 2) state$jit_level <- 3
  symbols <- all.names(code$statements[index])
  fitter_names <- c("update", unlist(lapply(state$adapters, function(adapter) c(adapter$FITTERS, adapter$WRAPPERS))))
  state$is_jit_lowered <- state$jit_level == 3 && anyDuplicated(symbols[symbols %in% fitter_names]) > 0
  if (state$is_jit_lowered) state$jit_level <- 2
}

# Begin the statement that follows `statement`, which has just finished.
advance_statement <- function(statement) {
  # It is usually the expected statement, but a script can read its own next lines as data.
  remaining_statements <- state$main_script$statements[seq_along(state$main_script$statements) >= state$statement_index]
  finished_statement <- normalize_call(statement)
  is_finished <- function(other) identical(normalize_call(other), finished_statement)
  state$statement_index <- state$statement_index + Position(is_finished, remaining_statements, nomatch = 1)
  begin_statement(state$main_script, state$statement_index)
}

# R calls this for an error that the script does not catch.
on_error <- function(error) {
  frame <- sys.nframe() - 1
  # message(e) and warning(e) signal an error condition, and execution continues.
  if (!is.null(findRestart("muffleMessage")) || !is.null(findRestart("muffleWarning"))) {
    if (any(vapply(utils::tail(sys.calls(), 7), get_call_name, "") %in% c("message", "warning"))) return()
  }
  package <- if (inherits(error, "packageNotFoundError")) error$package
  if (length(package) && !is.null(findRestart("retry_loadNamespace"))) {
    run_without_hooks(request_packages(package))
    if (is_installed(package)) invokeRestart("retry_loadNamespace")
  }
  run_without_hooks({
    location <- locate_call(frame)
    # A syntax error is located at the first unparsed line after the previous statement.
    script <- state$main_script
    previous_end_line <- c(0, vapply(script$spans, max, 0))[max(state$statement_index, 1)]
    unparsed <- script$unparsed_lines[script$unparsed_lines >= previous_end_line]
    if (length(unparsed) && frame <= 1 && (location$line >= min(unparsed) - 1 || grepl("^unexpected", conditionMessage(error)))) {
      location$line <- unparsed[1]
    }
    write_event("error", location = location, message = conditionMessage(error), package = as.character(package))
    if (!is.null(getOption("error")) && state$statement_index > 0) {
      report_unchecked(location, "", "skipped", conditionMessage(error))
      advance_statement(NULL)
    }
  })
}

# Python interrupts a script that exceeds its timeout, to get its current location.
on_interrupt <- function(condition) {
  frame <- sys.nframe() - 1
  run_without_hooks(write_event("progress", location = locate_call(frame)))
  tools::pskill(Sys.getpid(), tools::SIGKILL)
}

# The log's closing event. The last error's message is all that is known of one that no handler sees,
# such as a stack overflow.
on_exit <- function(...) {
  if (Sys.getpid() == state$main_process_id) run_without_hooks(end_output_statements())
  report_package_versions()
  if (Sys.getpid() == state$main_process_id) write_event("close", message = geterrmessage())
}

# Track the top-level statements of the main script at `path`.
track_script <- function(path) {
  state$main_script <- get_parsed_file(path)
  request_packages(find_named_packages(state$main_script$statements))
  state$statement_index <- 1
  begin_statement(state$main_script, 1)
  addTaskCallback(function(statement, value, is_successful, is_visible) {
    if (is_visible) run_without_hooks(after_autoprint(value))
    run_without_hooks(after_statement(statement, value))
    run_without_hooks(advance_statement(statement))
    TRUE
  })
}
