# Set up the capture, before the script's first statement runs.

start_capture <- function() {
  jit_level <- compiler::enableJIT(0)
  on.exit(compiler::enableJIT(jit_level))
  restore_environment()
  set_library_paths()
  options(keep.source = TRUE, device = function(...) grDevices::pdf(NULL))

  state$are_hooks_disabled <- FALSE
  state$main_process_id <- Sys.getpid()
  state$limits <- setNames(as.double(read_setting("limits")), c("min_runs", "max_runs", "max_cells"))
  for (table in c("origins", "files", "usage")) state[[table]] <- utils::hashtab()
  locale <- list(LC_COLLATE = Sys.getlocale("LC_COLLATE"), LC_CTYPE = Sys.getlocale("LC_CTYPE"))
  write_event("start", version = as.character(getRversion()), locale = locale)

  load_adapters()
  install_hooks()
  globalCallingHandlers(error = on_error, interrupt = on_interrupt, message = on_message)
  reg.finalizer(state, on_exit, onexit = TRUE)

  # Until a statement runs, the location is the file, with no line. A notebook or a saved model has no main script.
  state$top_level_span <- list(code = list(path = read_setting("input")), lines = c(0, 0))
  state$statement_index <- 0
  for (path in read_setting("script")) run_without_hooks(track_script(path))
  invisible()
}

install_hooks <- function() {
  add_exit_hook("stats", "model.frame", "after_model_frame")
  add_exit_hook("stats", "step", "after_step")
  run_when_loaded("MASS", function() add_exit_hook("MASS", "stepAIC", "after_step"))
  for (name in c("quit", "q")) add_entry_hook("base", name, "before_quit")
  for (name in c("source", "sys.source")) add_entry_hook("base", name, "before_source")
  for (name in c("system", "system2")) add_entry_hook("base", name, "before_subprocess")
  run_when_loaded("parallel", function() add_entry_hook("parallel", "sendCall", "before_subprocess"))
  lapply(union(names(state$adapters), names(UNSUPPORTED_FITTERS)), function(package) {
    run_when_loaded(package, function() hook_fitters(package))
  })
  hook_results()
  hook_package_loaders()
  install_output_hooks()
}

# Restore the environment variables that Python replaced, and read the site profile that start.R displaced.
restore_environment <- function() {
  for (name in c("R_PROFILE", "TMPDIR")) {
    value <- read_setting(name)
    if (length(value)) do.call(Sys.setenv, setNames(list(value), name)) else Sys.unsetenv(name)
  }
  Sys.unsetenv("R2CHECK_CAPTURE_DIRECTORY")
  site_profile <- Sys.getenv("R_PROFILE", file.path(R.home("etc"), "Rprofile.site"))
  if (file.exists(site_profile)) sys.source(site_profile, globalenv())
}
