# Find the file and line of a call, and whether the script or a package made it.

# ---- Files ----

# Return an environment with the statements, line spans and tokens of the file `path`. Lines that do not parse are
# omitted: R stops when it reaches one, unless the script has quit or has read it as data.
parse_file <- function(path, lines = readLines(path, warn = FALSE)) {
  previous_options <- options(keep.parse.data = TRUE)
  on.exit(options(previous_options))
  code <- list2env(list(path = path, unparsed = integer(), calls = list()))
  if (l10n_info()[["UTF-8"]]) lines <- iconv(lines, "UTF-8", "UTF-8", sub = "?")
  repeat {
    parsed <- tryCatch(parse(text = lines, keep.source = TRUE), error = conditionMessage)
    if (!is.character(parsed)) break
    reported_line <- regmatches(parsed, regexec("(?:<text>:|<input>:|line )([0-9]+)", parsed, perl = TRUE))[[1]][2]
    nonempty_lines <- which(nzchar(lines))
    line <- max(nonempty_lines[1], nonempty_lines[is.na(reported_line) | nonempty_lines <= as.integer(reported_line)])
    if (!length(code$unparsed_lines)) code$syntax_error <- sub("^<text>:[0-9:]+ ", "", sub("\n.*", "", parsed))
    code$unparsed_lines <- c(code$unparsed_lines, line)
    lines[line] <- ""
  }
  code$statements <- parse(text = lines, keep.source = FALSE)
  code$spans <- lapply(attr(parsed, "srcref"), function(span) span[c(1, 3)])
  code$tokens <- utils::getParseData(parsed)
  report_waivers(code)
  code
}

# Return the line, text and expression of each call of the function `name` in the parsed file `code`.
find_calls <- function(code, name) {
  if (is.null(code$calls[[name]])) {
    tokens <- code$tokens
    get_parent <- function(id) tokens$parent[match(id, tokens$id)]
    piped <- tokens$parent[tokens$token == "PIPE"]
    code$calls[[name]] <- lapply(which(tokens$token == "SYMBOL_FUNCTION_CALL" & tokens$text == name), function(row) {
      call <- get_parent(tokens$parent[row])
      # The right side of |> is a complete call only with its left side.
      enclosing <- get_parent(call)
      ends_pipe <- enclosing %in% piped && call == utils::tail(tokens$id[tokens$parent == enclosing], 1)
      call_text <- utils::getParseText(tokens, if (ends_pipe) enclosing else call)
      expression <- tryCatch(str2lang(paste0("(", call_text, "\n)"))[[2]], error = function(e) NULL)
      list(line = tokens$line1[row], text = utils::getParseText(tokens, call), expression = normalize_call(expression))
    })
  }
  code$calls[[name]]
}

# Return `call` without source references or the dot that %>% puts first.
normalize_call <- function(call) {
  if (!is.call(call)) return(call)
  parts <- as.list(call)
  if (identical(parts[[1]], quote(`function`))) parts <- parts[1:3]
  if (length(parts) > 1 && identical(parts[[2]], quote(.))) parts <- parts[-2]
  is_nested_call <- vapply(parts, is.call, NA)
  parts[is_nested_call] <- lapply(parts[is_nested_call], normalize_call)
  as.call(parts)
}

# Return the name of the function in `call`, without its package, or "" if it has none.
get_call_name <- function(call) {
  head <- if (is.call(call)) call[[1]]
  if (is.call(head) && get_call_name(head) %in% c("::", ":::")) head <- head[[3]]
  if (is.name(head)) as.character(head) else ""
}

# ---- Statements that are running ----

# Return the parsed file and the lines of `srcref`, or NULL if it is in a package or was parsed from text.
get_span <- function(srcref) {
  source <- attr(srcref, "srcfile")
  if (!is.environment(source)) return(NULL)
  origin <- utils::gethash(state$origins, source)
  if (is.null(origin)) {
    origin <- find_origin(source)
    utils::sethash(state$origins, source, origin)
  }
  if (length(origin)) list(code = origin$code, lines = srcref[c(1, 3)] + origin$offset)
}

# Return the parsed file and line offset of the srcfile `source`, or an empty list if it is not a file of the user's.
find_origin <- function(source) {
  if (identical(source$filename, "") && state$statement_index > 0) {
    # R counts the main script's lines afresh in each top-level statement, and keeps that statement's text.
    statement <- tryCatch(parse(text = source$lines, keep.source = FALSE)[[1]], error = function(e) NULL)
    started_statements <- utils::head(state$main_script$statements, state$statement_index)
    index <- Position(function(other) identical(other, statement), started_statements, right = TRUE)
    if (!is.na(index)) return(list(code = state$main_script, offset = state$main_script$spans[[index]][1] - 1))
  } else if (isTRUE(source$isFile) && is.character(source$lines)) {
    path <- path.expand(source$filename)
    if (!startsWith(path, "/")) path <- file.path(source$wd, path)
    if (file.exists(path)) return(list(code = get_parsed_file(path, source$lines), offset = 0))
  }
  list()
}

# Return parse_file(), cached by `path` and `lines`: a file may be sourced many times, or be rewritten in between.
get_parsed_file <- function(path, lines = readLines(path, warn = FALSE)) {
  key <- list(normalizePath(path), lines)
  if (is.null(utils::gethash(state$files, key))) utils::sethash(state$files, key, parse_file(key[[1]], lines))
  utils::gethash(state$files, key)
}

# Return the spans of the script's statements that led to `frame`, the innermost first.
list_running_spans <- function(frame) {
  spans <- lapply(rev(sys.calls()[seq_len(frame)]), function(call) get_span(attr(call, "srcref")))
  Filter(Negate(is.null), c(spans, list(state$top_level_span)))
}

# Return the file, line and text of the first call of `frames` that is written within `spans`, or NULL.
find_call_site <- function(frames, spans) {
  for (frame in frames) {
    # A method's frame follows that of its generic, which is what the script named.
    call <- sys.call(if (is.null(sys.frame(frame)$.Generic)) frame else frame - 1)
    name <- get_call_name(call)
    if (!nzchar(name)) next
    call <- normalize_call(call)
    for (span in spans) {
      for (site in find_calls(span$code, name)) {
        if (site$line >= span$lines[1] && site$line <= span$lines[2] && identical(site$expression, call)) {
          return(list(file = span$code$path, line = site$line, text = site$text))
        }
      }
    }
  }
}

# Return the location of the call that led to frames[1], with the files and lines of the statements that called it.
locate_call <- function(frames) {
  spans <- list_running_spans(frames[1])
  files <- vapply(spans, function(span) span$code$path, "")
  lines <- vapply(spans, function(span) span$lines[1], 0)
  location <- find_call_site(frames, spans)
  if (is.null(location)) location <- list(file = files[1], line = lines[1], text = "")
  enclosing <- files == location$file & lines <= location$line & location$line <= vapply(spans, function(span) span$lines[2], 0)
  is_caller <- !enclosing & !duplicated(paste(files, lines))
  c(location, list(via_files = files[is_caller], via_lines = lines[is_caller]))
}

# ---- Calls by the script and by packages ----

# These packages call a function on their caller's behalf: lapply(formulas, lm), map(groups, lm), update(fit).
WRAPPER_PACKAGES <- c(
  "base", "parallel", "purrr", "furrr", "plyr", "dplyr", "magrittr", "rlang", "modelr", "pbapply", "future.apply",
  "data.table", "foreach", "evaluate", "knitr", "rmarkdown", "pacman"
)

get_frame_package <- function(frame) {
  top_environment <- topenv(sys.frame(frame), NULL)
  if (isNamespace(top_environment)) getNamespaceName(top_environment)[[1]] else ""
}

# Return the name by which the function in `frame` was called. For a method, it is that of the generic.
get_frame_function_name <- function(frame) c(sys.frame(frame)$.Generic, get_call_name(sys.call(frame)))[1]

is_wrapper_frame <- function(frame) {
  get_frame_package(frame) %in% WRAPPER_PACKAGES || identical(sys.frame(frame)$.Generic, "update") ||
    is_fitter_wrapper_frame(frame)
}

# Return the frame that constructed and evaluated the call in `frame`, or NULL. step() evaluates its refits in the
# script's workspace, so only this distinguishes them from the script's calls.
find_evaluating_frame <- function(frame) {
  if (frame > 1 && identical(sys.function(frame - 1), do.call)) return(frame - 1)
  # eval() takes two frames, and the first has its arguments.
  if (frame > 2 && identical(sys.function(frame - 2), eval) && get_call_name(sys.call(frame - 1)) == get_call_name(sys.call(frame - 2))) {
    call <- sys.call(frame)
    attr(call, "srcref") <- NULL
    if (identical(sys.frame(frame - 2)$expr, call)) return(frame - 2)
  }
}

# Return the frames from `frame` back to the script's call, through any wrappers, or NULL if a package made the call.
find_script_frames <- function(frame) {
  frames <- frame
  parents <- sys.parents()
  repeat {
    caller <- find_evaluating_frame(frame)
    if (!is.null(caller) && !is.null(find_call_site(frame, list_running_spans(frame)))) return(frames)
    if (is.null(caller)) caller <- parents[frame]
    if (caller >= frame) {
      # The call was written in an environment that is not on the stack, such as dplyr's columns.
      top_environment <- topenv(do.call(parent.frame, list(), envir = sys.frame(frame)), NULL)
      return(if (!isNamespace(top_environment)) frames)
    }
    if (caller == 0 || get_frame_package(caller) == "") return(frames)
    if (!is_wrapper_frame(caller)) return(NULL)
    frame <- caller
    frames <- c(frames, frame)
  }
}

# Return the frame of the package function that the script called and that encloses `frame`, or NULL.
find_package_entry_frame <- function(frame) {
  Find(function(outer) {
    !get_frame_package(outer) %in% c("", WRAPPER_PACKAGES) && !is.null(find_script_frames(outer))
  }, seq_len(frame - 1), right = TRUE)
}
