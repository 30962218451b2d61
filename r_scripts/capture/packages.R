# Install packages on demand. Python installs them, and only for a pinned R.

is_pinned <- function() length(read_setting("libraries")) > 0

# The first library is a temporary one, so that whatever the script installs or removes leaves the pinned R unharmed.
set_library_paths <- function(extra_paths = character()) {
  if (!is_pinned()) return()
  managed_paths <- read_setting("libraries")
  .libPaths(c(managed_paths, extra_paths), include.site = FALSE)
  # For any R that the script starts.
  Sys.setenv(R_LIBS = paste(managed_paths, collapse = ":"))
}

is_installed <- function(packages) {
  vapply(packages, function(package) package %in% dir(.libPaths()), NA)
}

# Ask Python to install those of `packages` that are missing, and wait until it has tried.
request_packages <- function(packages) {
  missing_packages <- setdiff(packages[nzchar(packages) & !is_installed(packages)], state$requested_packages)
  if (!length(missing_packages) || !is_pinned()) return()
  state$requested_packages <- c(state$requested_packages, missing_packages)
  # Python deletes the request file when the installation has succeeded or failed.
  draft_path <- file.path(capture_directory, paste0("draft-", Sys.getpid()))
  request_path <- file.path(capture_directory, paste0("request-", Sys.getpid()))
  writeLines(missing_packages, draft_path)
  file.rename(draft_path, request_path)
  while (file.exists(request_path)) Sys.sleep(0.01)
  set_library_paths(.libPaths())
}

# Return the packages that `code` names literally. They are installed together, before it runs.
find_named_packages <- function(code) {
  packages <- character()
  pending_nodes <- as.list(code)
  while (length(pending_nodes)) {
    pending_nodes <- pending_nodes[vapply(pending_nodes, function(part) is.call(part) || is.pairlist(part), NA)]
    packages <- c(packages, unlist(lapply(pending_nodes, find_packages_in_call)))
    pending_nodes <- unlist(lapply(pending_nodes, as.list), recursive = FALSE, use.names = FALSE)
  }
  unique(packages)
}

find_packages_in_call <- function(call) {
  name <- get_call_name(call)
  if (!name %in% c("::", ":::", "library", "require", "p_load", "requireNamespace", "loadNamespace", "data")) return()
  arguments <- as.list(call)[-1]
  labels <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  candidates <- c(arguments[labels == "package"], if (name != "data") arguments[labels == ""])
  if (name != "p_load") candidates <- utils::head(candidates, 1)
  requires_string <- name %in% c("requireNamespace", "loadNamespace", "data") || "character.only" %in% labels
  vapply(candidates[vapply(candidates, is.character, NA) | (!requires_string & vapply(candidates, is.name, NA))], as.character, "")
}

# For names that are known only as the script runs: lapply(packages, library, character.only = TRUE).
before_library <- function(frame, value, ...) {
  if (is.character(value) && !all(is_installed(value)) && !is.null(find_script_frames(frame))) request_packages(value)
}

before_source <- function(name, frame, locals, value, ...) {
  if (!is.character(value) || length(value) != 1 || !utils::file_test("-f", value)) return()
  # loadNamespace() sources each package's loader.
  if (any(vapply(sys.calls(), get_call_name, "") == "loadNamespace") || is.null(find_script_frames(frame))) return()
  locals$keep.source <- TRUE
  if (name == "source") track_sourced_statements(frame, locals)
  write_event("source", path = normalizePath(value))
  request_packages(find_named_packages(get_parsed_file(value)$statements))
}

# Install `packages` from conda-forge, and return those that are still missing, for install.packages() to handle.
install_available_packages <- function(packages) {
  if (!is.character(packages)) return(packages)
  run_without_hooks(request_packages(packages))
  packages[!is_installed(packages)]
}

hook_package_loaders <- function() {
  if (!is_pinned()) return()
  for (name in c("library", "require", "requireNamespace")) add_entry_hook("base", name, "before_library")
  prepend_code("utils", "install.packages", quote({
    if (!missing(pkgs) && !length(pkgs <- .AutoloadEnv$.r2check$install_available_packages(pkgs))) return(invisible())
  }))
}
