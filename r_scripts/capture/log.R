# Write events for Python as they happen, so that they survive a crash. harness/audit/r_events.py decodes them.

# Return `value` as a tag and its content. L: names, then elements. A: the length of an unnamed list, then elements.
# T: a byte count, then strings. D: a byte count, then doubles.
encode_value <- function(value) {
  encode_count <- function(n) writeBin(as.double(n), raw())
  if (is.list(value) && length(value) && is.null(names(value))) {
    c(charToRaw("A"), encode_count(length(value)), unlist(lapply(value, encode_value)))
  } else if (is.list(value)) {
    c(charToRaw("L"), encode_value(as.character(names(value))), unlist(lapply(unname(value), encode_value)))
  } else if (is.character(value)) {
    value <- as.vector(value)
    # In the C locale, enc2utf8() would escape the bytes of a path or a level that is already UTF-8.
    needs_conversion <- Encoding(value) == "latin1" | !validUTF8(value)
    value[needs_conversion] <- enc2utf8(value[needs_conversion])
    text <- writeBin(value, raw(), useBytes = TRUE)
    c(charToRaw("T"), encode_count(length(text)), text)
  } else {
    c(charToRaw("D"), encode_count(8 * length(value)), writeBin(as.double(value), raw()))
  }
}

# Append an event of `kind`, with the fields in `...`, to this process's log; mclapply() forks. The format of a record
# is in harness/audit/capture_log.py.
write_event <- function(kind, ...) {
  payload <- encode_value(list(kind = kind, time = Sys.time(), ...))
  if (!identical(state$log_process, Sys.getpid())) state$event_count <- 0
  state$log_process <- Sys.getpid()
  state$event_count <- state$event_count + 1
  size <- as.double(length(payload))
  record <- c(writeBin(size, raw()), payload, writeBin(c(size, state$event_count), raw()))
  # writeBin() and close() only warn when they fail.
  failures <- character()
  collect_failure <- function(condition) {
    failures <<- c(failures, conditionMessage(condition))
    tryInvokeRestart("muffleWarning")
  }
  is_written <- tryCatch(withCallingHandlers(append_record(record), warning = collect_failure), error = collect_failure)
  if (!isTRUE(is_written)) abort_capture(c(failures, "a write failed"))
}

# Returns whether the log grew by the whole record. It is not kept open, since a script may close all connections.
append_record <- function(record) {
  path <- file.path(capture_directory, paste0("events-", Sys.getpid()))
  expected_size <- sum(file.size(path), length(record), na.rm = TRUE)
  # The marker stays if the process is killed before its first byte, as by SIGXFSZ. A fork has no closing event.
  marker <- file.path(capture_directory, paste0("writing-", Sys.getpid()))
  if (!file.create(marker)) return(FALSE)
  log <- file(path, "ab")
  tryCatch(writeBin(record, log), finally = close(log))
  file.remove(marker) && identical(file.size(path), expected_size)
}

# The script could catch an error, so kill it. The cause goes to the pipe of harness/audit/supervised_process.py.
abort_capture <- function(failures) {
  on.exit(tools::pskill(c(state$main_process_id, Sys.getpid()), tools::SIGKILL))
  try(silent = TRUE, suppressWarnings({
    closeAllConnections() # it flushes the script's files, and the script may hold every connection
    error_pipe <- file("/dev/fd/9", "w", raw = TRUE)
    writeLines(paste(failures, collapse = "; "), error_pipe)
    close(error_pipe)
  }))
}

report_package_versions <- function() {
  for (package in setdiff(loadedNamespaces(), c("base", state$reported_packages))) {
    versions <- setNames(list(getNamespaceVersion(package)), package)
    write_event("versions", versions = versions)
    state$reported_packages <- c(state$reported_packages, package)
  }
}

# Return the lines of the setting `name`, which harness/audit/r_process.py wrote. They are not marked as UTF-8, because
# a path must work in any locale.
read_setting <- function(name) readLines(file.path(capture_directory, name), warn = FALSE)
