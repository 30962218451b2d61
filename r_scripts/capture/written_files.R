# Report the files that the script writes. Python reads them when R has ended.

# The functions that write a file without R's connections, each with the name of its path argument.
FILE_WRITERS <- list(
  utils = c(write.table = "file"),
  data.table = c(fwrite = "file"),
  readr = c(
    write_csv = "file", write_csv2 = "file", write_tsv = "file", write_delim = "file", write_excel_csv = "file",
    write_excel_csv2 = "file", write_lines = "file", write_file = "file"
  ),
  vroom = c(vroom_write = "file", vroom_write_lines = "file"),
  writexl = c(write_xlsx = "path"), openxlsx = c(saveWorkbook = "file", write.xlsx = "file"),
  openxlsx2 = c(wb_save = "file", write_xlsx = "file"), xlsx = c(saveWorkbook = "file"),
  haven = c(write_dta = "path", write_sav = "path", write_xpt = "path", write_sas = "path"), foreign = c(write.dta = "file"),
  arrow = c(write_parquet = "sink", write_feather = "sink", write_ipc_file = "sink", write_csv_arrow = "sink"),
  nanoparquet = c(write_parquet = "file")
)
# What is written during a call of these functions is not a result.
SERIALIZING_FUNCTIONS <- c("saveRDS", "save", "save.image", "write_rds", "ggsave", "install.packages", "library", "download.file")

hook_file_writers <- function() {
  state$last_writers <- utils::hashtab()
  for (name in c("file", "gzfile", "bzfile", "xzfile")) {
    add_writer_hook("base", name, quote(if (is.character(open) && any(startsWith(open, c("w", "a")))) description), quote(startsWith(open, "a")))
  }
  for (name in c("file.rename", "file.copy")) add_exit_hook("base", name, "after_file_copy")
  lapply(names(FILE_WRITERS), function(package) run_when_loaded(package, function() {
    for (name in names(FILE_WRITERS[[package]])) {
      argument <- as.name(FILE_WRITERS[[package]][[name]])
      append_code <- if ("append" %in% names(formals(asNamespace(package)[[name]]))) quote(append) else FALSE
      add_writer_hook(package, name, bquote(if (!missing(.(argument))) .(argument)), append_code)
    }
  }))
}

add_writer_hook <- function(package, name, destination_code, append_code) {
  prepend_code(package, name, bquote(if (!is.null(.AutoloadEnv$.r2check)) {
    .AutoloadEnv$.r2check$before_write(.(destination_code), .(append_code))
  }))
}

before_write <- function(destination, is_append) {
  if (state$are_hooks_disabled || is.null(state$statement) || is.null(destination)) return()
  frame <- sys.parent()
  site <- get_site(frame, "write")
  if (!is.null(site) && !any(site$function_names %in% SERIALIZING_FUNCTIONS)) report_destination(destination, site, isTRUE(is_append))
}

# A file that the script wrote, even a temporary one, is still its output under a new name.
after_file_copy <- function(locals, value, ...) {
  if (!isTRUE(all(value)) || !is.character(locals$from) || is.null(value)) return()
  targets <- rep_len(locals$to, length(locals$from))
  for (index in seq_along(targets)) {
    source_path <- get_absolute_path(locals$from[index])
    target <- if (dir.exists(targets[index])) file.path(targets[index], basename(source_path)) else targets[index]
    writer_id <- utils::gethash(state$last_writers, source_path)$id
    if (!is.null(writer_id)) report_written_file(get_absolute_path(target), writer_id, FALSE)
  }
}

# Report that `writer`, a site or a statement, writes to `destination`, which is a path, a connection, or "" for stdout.
# Return whether that is stdout, and stdout is either the console or a sink to a file that is not temporary.
report_destination <- function(destination, writer, is_append = FALSE) {
  output <- stdout()
  if (identical(destination, "")) destination <- output
  is_connection <- inherits(destination, "connection")
  if (is_connection && destination == 1L) return(TRUE)
  connection <- if (is_connection && inherits(destination, c("file", "gzfile"))) summary.connection(destination)
  path <- if (is_connection) connection$description else destination
  if (!is.character(path) || length(path) != 1 || is.na(path) || !nzchar(path)) return(FALSE)
  path <- if (is_connection) get_connection_path(destination, path) else get_absolute_path(path)
  report_written_file(path, writer$id, if (is_connection) startsWith(connection$mode, "a") else is_append)
  is_connection && destination == output && !startsWith(path, capture_directory) && !startsWith(path, "/dev/")
}

get_absolute_path <- function(path) file.path(normalizePath(dirname(path), mustWork = FALSE), basename(path))

# The script may change its working directory while `connection` is open, so its path is resolved once.
get_connection_path <- function(connection, description) {
  key <- list(attr(connection, "conn_id"), as.integer(connection), description)
  if (!identical(state$last_connection$key, key)) state$last_connection <- list(key = key, path = get_absolute_path(description))
  state$last_connection$path
}

report_written_file <- function(path, writer_id, is_append) {
  writer <- list(id = writer_id, is_append = is_append)
  if (identical(utils::gethash(state$last_writers, path), writer)) return()
  utils::sethash(state$last_writers, path, writer)
  write_marker("F", writer_id, sprintf(" %.0f ", if (is_append) sum(file.size(path), na.rm = TRUE) else 0), path)
}
