# Attribute printed text to statements, by writing markers among it. harness/audit/stdout_reader.py lists the markers.
#
# A statement here is a top-level one, of the script, of a chunk or of a sourced file. A site is a call within it that
# prints or writes, with the stack that led there.

ROUNDING_PATTERN <- paste0(
  "round|signif|[fF]ormat|printf|gettextf|pretty|digits|zapsmall|floor|ceiling|trunc|as[.]integer|%/%|percent|comma|",
  "number|dollar|pval|glue|substr|sub$|strtrim|^cut$|capture[.]output|kable|readLines"
)

install_output_hooks <- function() {
  state$variables <- new.env()
  state$raw_row_counts <- state$deterministic_data <- list()
  state$output_id_count <- 0
  state$is_printing <- state$is_output_hidden <- state$are_messages_hidden <- FALSE
  state$marker_prefix <- read_setting("marker_prefix")
  state$console <- getConnection(1)
  state$end_marker <- format_marker(")")
  add_print_hook("cat", quote(list(...)), quote(file))
  add_print_hook("writeLines", quote(text), quote(con))
  add_print_hook("print", quote(if (!missing(x)) x), quote(""))
  add_exit_hook("base", "set.seed", "after_set_seed")
  add_entry_hook("base", "set.seed", "before_set_seed")
  hook_file_writers()
  hook_readers()
}

# These functions run too often for dispatch_hook(). Their arguments are evaluated first, since that may print too.
add_print_hook <- function(name, value_code, destination_code) {
  prepend_code("base", name, bquote(if (!is.null(.AutoloadEnv$.r2check) && .AutoloadEnv$.r2check$is_print_watched()) {
    .(destination_code)
    .(value_code)
    if (.AutoloadEnv$.r2check$begin_print(.(name), .(value_code), .(destination_code))) on.exit(.AutoloadEnv$.r2check$end_print())
  }))
}

is_print_watched <- function() !state$is_printing && !state$are_hooks_disabled && !is.null(state$statement)

# Connection 1 is the process's stdout, even while a sink is active.
write_marker <- function(...) .Internal(writeLines(format_marker(...), state$console, "", TRUE))

format_marker <- function(...) paste0(state$marker_prefix, ..., "\003")

create_output_id <- function() {
  state$output_id_count <- state$output_id_count + 1
  sprintf("%d.%d", Sys.getpid(), state$output_id_count)
}

# ---- Statements ----

# Begin the statement `code` at `location`. `parent` is the statement that sources it, if any.
begin_output_statement <- function(code, location, parent = NULL) {
  end_output_statements(parent)
  statement <- list2env(list(id = create_output_id(), code = code, location = location, parent = parent))
  statement$sites <- utils::hashtab()
  track_dependencies(statement)
  state$statement <- statement
  write_marker("S", statement$id)
}

# End the running statement and those that source it, up to but excluding `parent`.
end_output_statements <- function(parent = NULL) {
  while (!is.null(state$statement) && !identical(state$statement, parent)) {
    statement <- state$statement
    state$statement <- statement$parent
    dependencies <- get_statement_dependencies(statement)
    update_variables(statement)
    store_raw_row_counts(statement)
    name <- get_call_name(unwrap_code(statement$code))
    write_event(
      "output_statement", location = statement$location, id = statement$id, is_random = dependencies$is_random,
      is_rounded = any(grepl(ROUNDING_PATTERN, dependencies$functions)),
      is_hidden = state$is_output_hidden || name %in% c("library", "require") ||
        ("install.packages" %in% statement$scan$functions && is.null(statement$is_visible)),
      dependencies = list(
        literals = dependencies$literals, model_files = vapply(dependencies$models, `[[`, "", "file"),
        model_lines = vapply(dependencies$models, function(model) as.double(model$line), 0)
      )
    )
    write_marker("S", state$statement$id)
  }
}

# R has just printed `value`, the statement's visible value. An S3 object went through print(), but no other value did.
after_autoprint <- function(value) {
  statement <- state$statement
  if (is.null(statement) || (is.object(value) && !isS4(value))) return()
  statement$is_visible <- TRUE
  if (!report_destination("", statement)) return()
  is_omitted <- is_preview(statement$code, value, globalenv()) || report_result(value, statement$location)
  write_marker(if (is_omitted) "D" else paste0("A", get_print_digits(value)))
}

report_result <- function(value, location) {
  !state$is_output_hidden && isTRUE(report_printed_result(value, location))
}

# Make each statement that source() evaluates in `locals` a statement here. source() calls withVisible() once for each.
track_sourced_statements <- function(frame, locals) {
  parent <- state$statement
  if (is.null(parent)) return()
  update_variables(parent)
  caller <- locate_call(frame)
  end_statements <- function() run_without_hooks(end_output_statements(parent))
  locals$withVisible <- function(x) {
    run_without_hooks({
      if (identical(state$statement, parent)) do.call(on.exit, list(as.call(list(end_statements)), add = TRUE), envir = locals)
      span <- get_span(attr(locals$exprs, "srcref")[[locals$i]])
      location <- if (is.null(span)) caller else list(
        file = span$code$path, line = span$lines[1], text = "",
        via_files = c(caller$file, caller$via_files), via_lines = c(caller$line, caller$via_lines)
      )
      begin_output_statement(locals$exprs[[locals$i]], location, parent)
    })
    .Internal(withVisible(x))
  }
}

# ---- Sites ----

# Return the site of the call of `name` in `frame`, cached by the source references and function names of the stack.
get_site <- function(frame, name, value = NULL) {
  calls <- sys.calls()[seq_len(frame)]
  statement <- state$statement
  stack <- list(calls, oldClass(value))
  # In a loop, comparing with the latest stacks is several times faster than building a key.
  for (recent in statement$recent_sites) if (identical(recent$stack, stack)) return(recent$site)
  heads <- lapply(calls, `[[`, 1L)
  # A compiled top-level loop has no source references, so the call is in the key, unless do.call() put values in it.
  call <- if (frame == 1L || !identical(heads[[frame - 1L]], quote(do.call))) calls[[frame]]
  key <- list(lapply(calls, attr, "srcref"), heads, call, oldClass(value))
  site <- utils::gethash(statement$sites, key)
  if (is.null(site)) {
    run_without_hooks(site <- create_site(frame, name, value))
    utils::sethash(statement$sites, key, site)
  }
  statement$recent_sites <- c(list(list(stack = stack, site = site)), statement$recent_sites[seq_len(min(length(statement$recent_sites), 7))])
  site
}

create_site <- function(frame, name, value) {
  statement <- state$statement
  parents <- sys.parents()
  call <- sys.call(frame)
  caller <- if (parents[frame] > 0 && parents[frame] < frame) sys.function(parents[frame])
  is_from_source <- identical(caller, source)
  is_autoprint <- name == "print" && (is_from_source || identical(caller, run_statement) || (frame == 1 && is.function(call[[1]])))
  is_script_call <- function(index) parents[index] == 0 || (parents[index] < index && get_frame_package(parents[index]) == "")
  frames <- frame:max(1, Find(is_script_call, seq_len(frame), right = TRUE))
  function_names <- setdiff(vapply(frames, get_frame_function_name, ""), names(state$variables))
  is_own <- is_autoprint || !is.null(find_script_frames(frame))
  is_hidden <- if (is_autoprint) {
    is_preview(statement$code, value, globalenv())
  } else if (is_own && name == "print") {
    is_piped <- length(call) == 1 || identical(call[[2]], quote(.))
    code <- if (is_piped && frame > 1 && get_call_name(sys.call(frame - 1)) == "%>%") sys.call(frame - 1) else call
    is_preview(code, value, sys.frame(if (parents[frame] < frame) parents[frame] else 0))
  } else {
    is_from_source || any(function_names %in% c(NON_RESULT_FUNCTIONS, TRACING_FUNCTIONS)) || (is_own && is_timing(call))
  }
  is_whole_statement <- is_autoprint || identical(`attr<-`(call, "srcref", NULL), statement$code)
  site <- list2env(list(
    id = create_output_id(), location = if (is_whole_statement) statement$location else locate_call(frames), is_own = is_own,
    is_hidden = is_hidden || (state$is_output_hidden && name != "message"), function_names = function_names,
    has_plain_numbers = is_own && (name == "print" || (name == "cat" && length(frames) == 1))
  ))
  write_event("output_site", location = site$location, id = site$id, statement = statement$id)
  site
}

# ---- Printing ----

# The function `name` is about to print `value` to `destination`. Return whether end_print() must follow.
begin_print <- function(name, value, destination) {
  # For a path, the hook of file() reports the write.
  if (is.character(destination) && any(nzchar(destination))) return(FALSE)
  is_print <- name == "print"
  # The statements of the script's own print method are sites themselves.
  if (is_print && is.object(value) && add_method_dependencies(paste0("print.", oldClass(value)))) return(FALSE)
  frame <- sys.parent()
  site <- get_site(frame, name, if (is_print) value)
  is_console <- is.character(destination) && unclass(stdout()) == 1L
  if (is.null(site) || !(is_console || report_destination(destination, site))) return(FALSE)
  is_omitted <- site$is_hidden
  if (is_print && site$is_own && !is_omitted) run_without_hooks(is_omitted <- report_result(value, site$location))
  digits <- if (!site$has_plain_numbers) 0L else if (is_print) get_print_digits(value) else getOption("digits")
  if (!identical(site$digits, digits)) {
    site$digits <- digits
    site$marker <- format_marker("(", site$id, " ", digits)
  }
  .Internal(writeLines(if (is_omitted) format_marker("(") else site$marker, state$console, "", TRUE))
  # R calls print() for each object in a plain list, and that may be a recognised result.
  state$is_printing <- is_omitted || !is_print || is.object(value) || !is.list(value)
  TRUE
}

end_print <- function() {
  state$is_printing <- FALSE
  .Internal(writeLines(state$end_marker, state$console, "", TRUE))
}

# Return the significant digits to which `value` is printed, or 0 if its class may round it further.
get_print_digits <- function(value) {
  is_plain <- function(part) is.atomic(part) && (!is.object(part) || is.factor(part))
  parts <- if (is.list(value) && (!is.object(value) || identical(oldClass(value), "data.frame"))) value else list(value)
  if (all(vapply(parts, is_plain, NA))) getOption("digits") else 0L
}

# R calls this for a message that the script does not suppress. Copy it to stdout if it is the script's own.
on_message <- function(condition) {
  if (state$are_hooks_disabled || is.null(state$statement) || state$are_messages_hidden) return()
  frame <- Position(function(call) get_call_name(call) == "message", sys.calls(), right = TRUE)
  if (is.na(frame) || inherits(condition, "packageStartupMessage")) return()
  site <- get_site(frame, "message")
  if (is.null(site) || !site$is_own || site$is_hidden) return()
  write_marker("(", site$id, " 0")
  .Internal(writeLines(as.character(conditionMessage(condition)), state$console, "", FALSE))
  write_marker(")")
}
