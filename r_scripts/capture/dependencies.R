# A coarse table of what each variable depends on, updated after each top-level statement.
#
# Dependencies are a list of:
#   functions  the names of the functions that were called, and "digits" if an argument had that name
#   literals   the string constants that contain a digit
#   models     the locations of the fits
#   is_random  whether random numbers were drawn

NO_DEPENDENCIES <- list(functions = character(), literals = character(), models = list(), is_random = FALSE)

merge_dependencies <- function(items) {
  collect <- function(name) unique(unlist(lapply(items, `[[`, name), recursive = FALSE, use.names = FALSE))
  list(
    functions = as.character(collect("functions")), literals = as.character(collect("literals")),
    models = as.list(collect("models")), is_random = any(collect("is_random"))
  )
}

# Return the variables that `code` reads before it assigns them, those that it assigns, its functions and its literals.
scan_code <- function(code) {
  reads <- assigns <- functions <- literals <- defined <- character()
  function_depth <- 0
  add_assignment <- function(target, is_global) {
    if (is.call(target)) visit(target)
    while (is.call(target) && length(target) > 1) target <- target[[2]]
    if (!is.name(target) && !is.character(target)) return()
    defined <<- c(defined, as.character(target))
    if (function_depth == 0 || is_global) assigns <<- c(assigns, as.character(target))
  }
  visit_all <- function(nodes) for (index in seq_along(nodes)) if (!identical(nodes[[index]], quote(expr = ))) visit(nodes[[index]])
  visit <- function(node) {
    if (is.name(node) && !as.character(node) %in% defined) reads <<- c(reads, as.character(node))
    if (is.character(node)) literals <<- c(literals, node)
    if (!is.call(node)) return()
    name <- get_call_name(node)
    functions <<- c(functions, name, if ("digits" %in% names(node)) "digits")
    outer_defined <- defined
    if (name %in% c("<-", "=", "<<-", "assign", "%<>%") && length(node) >= 3) {
      visit(node[[3]])
      if (name == "%<>%") visit(node[[2]])
      if (name == "assign" && !is.character(node[[2]])) return(visit(node[[2]]))
      add_assignment(node[[2]], name %in% c("<<-", "assign"))
    } else if (name == "+") {
      # A long sum is deeply nested, and recursion would overflow the stack.
      while (get_call_name(node) == "+" && length(node) == 3) {
        visit(node[[3]])
        node <- node[[2]]
      }
      visit(if (get_call_name(node) == "+") node[[2]] else node)
    } else if (name == "for") {
      visit(node[[3]])
      add_assignment(node[[2]], FALSE)
      visit(node[[4]])
    } else if (name == "function") {
      defined <<- c(defined, names(node[[2]]))
      function_depth <<- function_depth + 1
      visit_all(c(as.list(node[[2]]), node[[3]]))
      function_depth <<- function_depth - 1
      defined <<- outer_defined
    } else if (name == "if") {
      for (branch in as.list(node)[-1]) {
        visit(branch)
        defined <<- outer_defined
      }
    } else if (name %in% c("$", "@")) {
      visit(node[[2]])
    } else if (name == "~") {
      reads <<- c(reads, setdiff(all.names(node), defined))
    } else if (name %in% c("::", ":::")) {
      functions <<- c(functions, as.character(node[[3]]))
    } else {
      visit_all(as.list(node))
      # data.table's := modifies its table in place.
      if (name == "[" && ":=" %in% all.names(node)) add_assignment(node[[2]], FALSE)
    }
  }
  visit(code)
  literals <- unique(literals[grepl("[0-9]", literals, useBytes = TRUE)])
  list(reads = unique(reads), assigns = unique(assigns), functions = unique(functions), literals = literals)
}

# Return the dependencies of the variables in `names`. A function's free variables are looked up now, as R does.
find_dependencies <- function(names) {
  visited_names <- character()
  items <- list()
  while (length(names)) {
    visited_names <- c(visited_names, names)
    variables <- mget(names, state$variables, ifnotfound = list(NULL))
    items <- c(items, variables)
    names <- setdiff(unlist(lapply(variables, `[[`, "free_variables")), visited_names)
  }
  merge_dependencies(items)
}

# Return the dependencies of the running `statement`, up to now.
get_statement_dependencies <- function(statement = state$statement) {
  own_dependencies <- list(models = statement$models, is_random = has_drawn_random_numbers(statement))
  merge_dependencies(list(statement$inherited, own_dependencies))
}

has_drawn_random_numbers <- function(statement) {
  seed <- globalenv()$.Random.seed
  # Compiled code can create the seed without drawing. Mersenne-Twister's position is then still 624.
  is_unused_seed <- is.null(statement$seed) && identical(seed[2], 624L)
  statement$has_drawn || !(is_unused_seed || identical(statement$seed, seed))
}

# Return whether the running top-level statement depends on random numbers, up to now.
is_statement_random <- function() {
  statement <- state$statement
  !is.null(statement) && (statement$inherited$is_random || has_drawn_random_numbers(statement))
}

# set.seed() changes .Random.seed without drawing a number.
before_set_seed <- function(...) {
  statement <- state$statement
  if (!is.null(statement)) statement$has_drawn <- has_drawn_random_numbers(statement)
}

after_set_seed <- function(...) {
  statement <- state$statement
  if (!is.null(statement)) statement$seed <- globalenv()$.Random.seed
}

add_model_dependency <- function(location) {
  statement <- state$statement
  if (!is.null(statement)) statement$models <- unique(c(statement$models, list(location[c("file", "line")])))
}

# Make the running statement depend on those of the S3 methods in `names` that the script defines. Return whether any is.
add_method_dependencies <- function(names) {
  statement <- state$statement
  names <- names[names %in% names(state$variables)]
  if (length(names)) statement$inherited <- merge_dependencies(list(statement$inherited, find_dependencies(names)))
  length(names) > 0
}

is_base_function <- function(name) {
  !exists(name, globalenv(), inherits = FALSE) && exists(name, baseenv(), mode = "function", inherits = FALSE)
}

# Return whether `fit`, which the function `name` fitted to `data`, depends on random numbers. It does not if it uses
# only whole columns that existed before any draw, as after `data$fold <- sample(...)`.
is_fit_random <- function(fit, name, data) {
  if (!is_statement_random()) return(FALSE)
  terms <- get_component(fit, "terms")
  columns <- all.vars(terms)
  has_other_inputs <- any(c("weights", "subset", "offset") %in% names(get_component(fit, "call"))) ||
    any(grepl("^(r(norm|unif|binom|pois|exp|t)|sample|jitter)$", all.names(terms)))
  if (has_other_inputs || !is.data.frame(data) || !length(columns) || !all(columns %in% names(data))) return(TRUE)
  has_same_columns <- function(other) identical(other[columns], .subset(data, columns))
  if (is.null(Find(has_same_columns, state$deterministic_data))) return(TRUE)
  statement <- state$statement
  if (identical(get_call_name(get_assigned_code(statement$code)), name)) statement$assigns_deterministic_fit <- TRUE
  FALSE
}

# Return the right side of `code` if it assigns a whole variable, or else NULL.
get_assigned_code <- function(code) if (get_call_name(code) %in% c("<-", "=") && is.name(code[[2]])) code[[3]]

# Add to the new `statement` the fields that this file uses.
track_dependencies <- function(statement) {
  scan <- statement$scan <- scan_code(statement$code)
  methods <- Filter(function(name) !is.null(state$variables[[name]]$free_variables), grep(".", names(state$variables), fixed = TRUE, value = TRUE))
  methods <- methods[sub("[.].*", "", methods) %in% setdiff(scan$functions, "print")]
  # A function can be named without a call, as in sapply(x, round).
  passed_functions <- Filter(is_base_function, scan$reads)
  own_dependencies <- list(functions = c(scan$functions, passed_functions), literals = scan$literals)
  statement$inherited <- merge_dependencies(list(own_dependencies, find_dependencies(c(scan$reads, methods))))
  statement$own_dependencies <- own_dependencies
  statement$models <- list()
  statement$has_drawn <- FALSE
  statement$seed <- globalenv()$.Random.seed
}

# Store the dependencies of the variables that `statement` assigns, itself or with <<- in a function that it calls.
update_variables <- function(statement) {
  scan <- statement$scan
  code <- statement$code
  assigned_code <- get_assigned_code(code)
  if (get_call_name(assigned_code) == "function") {
    definition <- c(statement$own_dependencies, list(free_variables = scan$reads, global_assigns = scan$assigns))
    return(assign(as.character(code[[2]]), definition, state$variables))
  }
  indirect_assigns <- unlist(lapply(mget(scan$reads, state$variables, ifnotfound = list(NULL)), `[[`, "global_assigns"))
  variable <- get_statement_dependencies(statement)
  assigned_value <- describe_assigned_value(assigned_code, scan$reads)
  for (name in c(scan$assigns, indirect_assigns)) {
    assign(name, variable, state$variables)
    value <- if (!variable$is_random) globalenv()[[name]]
    if (is.data.frame(value)) state$deterministic_data[[name]] <- .subset(value, seq_along(value))
  }
  if (!is.null(assigned_code)) {
    if (isTRUE(statement$assigns_deterministic_fit)) variable$is_random <- FALSE
    assign(as.character(code[[2]]), c(variable, assigned_value), state$variables)
  }
  if (get_call_name(code) == "data") {
    for (name in as.character(code[-1])) assign(name, c(NO_DEPENDENCIES, is_raw_data = TRUE), state$variables)
  }
}
