# The inputs of an audit other than a script: notebooks and saved models.

# Run the chunks of a notebook. harness/audit/r_process.py has written each one to a file, and its options to another.
run_notebook <- function() {
  # knitr's own default is to go on after an error; R Markdown and Quarto stop.
  run_when_loaded("knitr", function() knitr::opts_chunk$set(error = FALSE))
  notebook_directory <- read_setting("notebook_directory")
  setwd(notebook_directory)
  if (length(read_setting("front_matter"))) {
    run_without_hooks(request_packages(c("knitr", "yaml")))
    params <- knitr::knit_params(c("---", iconv(read_setting("front_matter"), "UTF-8", "UTF-8"), "---"))
    assign("params", lapply(params, function(parameter) parameter$value), globalenv())
  }
  for (path in read_setting("chunks")) {
    # knitr returns to its root directory after each chunk; Jupyter stays where it is.
    if (length(read_setting("uses_knitr"))) setwd(c(if (isNamespaceLoaded("knitr")) knitr::opts_knit$get("root.dir"), notebook_directory)[1])
    run_chunk(path)
  }
}

run_chunk <- function(path) {
  run_without_hooks({
    code <- get_parsed_file(path)
    state$top_level_span <- list(code = code, lines = c(1, 1))
  })
  chunk_options <- as.list(str2lang(paste0("list(", paste(readLines(paste0(path, ".options")), collapse = "\n"), "\n)")))
  get_option <- function(name, default) {
    if (name %in% names(chunk_options)) return(eval(chunk_options[[name]], globalenv()))
    if (isNamespaceLoaded("knitr") && length(read_setting("uses_knitr"))) knitr::opts_chunk$get(name) else default
  }
  eval_option <- get_option("eval", TRUE)
  if (isFALSE(eval_option)) return()
  for (name in intersect(c("child", "ref.label", "file", "code"), names(chunk_options))) {
    report_unchecked(get_top_level_location(), "", "skipped", paste("the chunk takes its code from its option", name))
  }
  continues_on_error <- isTRUE(get_option("error", FALSE))
  if (length(code$unparsed_lines)) {
    if (continues_on_error) return()
    state$top_level_span$lines[] <- code$unparsed_lines[1]
    stop(code$syntax_error)
  }
  statements <- parse(path, keep.source = TRUE, encoding = "UTF-8")
  run_without_hooks(request_packages(find_named_packages(code$statements)))
  run_without_hooks(end_output_statements())
  is_shown <- !isFALSE(get_option("include", TRUE)) && !isFALSE(get_option("output", TRUE))
  state$is_output_hidden <- !is_shown || any(get_option("results", "markup") %in% c("hide", "FALSE"))
  state$are_messages_hidden <- !is_shown || isFALSE(get_option("message", TRUE))
  for (index in na.omit(seq_along(statements)[eval_option])) {
    run_without_hooks(begin_statement(code, index))
    if (continues_on_error) try(run_statement(statements[index])) else run_statement(statements[index])
  }
}

run_statement <- function(statement) {
  result <- withVisible(eval(statement, globalenv()))
  if (result$visible) print(result$value)
  run_without_hooks(after_statement(statement[[1]], result$value))
}

# Report the models in an .rds file, if `is_single_object`, or else in an .RData file.
read_models <- function(is_single_object) {
  # No script runs here. The models are numbered in the order of their names, which must not depend on the machine.
  if (!l10n_info()[["UTF-8"]]) Sys.setlocale("LC_CTYPE", read_setting("locale"))
  if (capabilities("ICU")) icuSetCollate(locale = "en_US") else Sys.setlocale("LC_COLLATE", "en_US.UTF-8")
  path <- read_setting("input")
  saved <- new.env()
  if (is_single_object) saved[[sub("[.][^.]*$", "", basename(path))]] <- readRDS(path) else load(path, saved)
  run_without_hooks(for (name in sort(names(saved))) report_saved_models(saved[[name]], name))
}

# Report `value` if it is a model, or else the models nested in it. `label` is the R expression that selects it.
report_saved_models <- function(value, label) {
  location <- get_top_level_location()
  location$text <- label
  if (!is.null(find_extractor(value))) {
    report_fit(value, location, name = NULL)
  } else if (is_model(value)) {
    report_unchecked(location, attr(value, "class")[1], if ("aovlist" %in% attr(value, "class")) "strata" else "kind")
  } else if (is.list(value)) {
    value <- unclass(value)
    for (index in seq_along(value)) {
      name <- c(names(value)[index], "")[1]
      has_unique_name <- identical(name, make.names(name)) && sum(names(value) %in% name) == 1
      report_saved_models(value[[index]], if (has_unique_name) paste0(label, "$", name) else sprintf("%s[[%d]]", label, index))
    }
  }
}
