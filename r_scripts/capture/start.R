# The R side of an audit. R reads this file as its site profile, and then runs the user's script as usual.
#
#   log.R               writes events for Python, and reads the settings that Python wrote
#   hooks.R             inserts a callback into a package's function
#   adapter_registry.R  loads ../adapters/PACKAGE.R, and holds the default extractor
#   fit_detection.R     the callbacks that detect a fit, or a model that cannot be checked
#   records.R           builds the records of a fitted model
#   results*.R          recognise the results that the script prints or computes
#   source_locations.R  finds the file and line of a call, and whether the script or a package made it
#   waivers.R           finds the statements that have the comment `# r2check: ignore`
#   progress.R          tracks the running statement, errors and exit
#   outputs.R           attributes printed text to statements
#   previews.R          recognises printed text that is not a result
#   written_files.R     reports the files that the script writes
#   dependencies.R      tracks the models, literals and random numbers that each variable depends on
#   packages.R          installs packages on demand
#   inputs.R            runs notebooks, and reads saved models
#   session.R           start_capture(), which installs all hooks

local({
  # Names resolve in stats and base before the workspace, so a script cannot mask what the capture code calls.
  capture <- new.env(parent = asNamespace("stats"))
  capture$state <- new.env()
  capture$capture_directory <- Sys.getenv("R2CHECK_CAPTURE_DIRECTORY")
  source_directory <- dirname(Sys.getenv("R_PROFILE"))
  capture$adapter_directory <- file.path(source_directory, "..", "adapters")
  for (file in c("../fit.R", setdiff(list.files(source_directory, "[.]R$"), "start.R"))) {
    sys.source(file.path(source_directory, file), capture)
  }
  # .AutoloadEnv is on the search path, but neither ls() nor rm() reaches it.
  assign(".r2check", capture, .AutoloadEnv)
})

.r2check$start_capture()
