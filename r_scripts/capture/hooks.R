# Insert a callback into a package's function. The function gains no frame and its arguments stay unevaluated, so its
# behaviour does not change. Unlike trace(), this adds no start-up time.
#
# A callback is given by its name, and is called with:
#   name    the hooked function's name
#   frame   the number of its frame
#   locals  its environment
#   value   on exit its return value, which is NULL after an error; on entry its argument in FORCED_ARGUMENTS

FORCED_ARGUMENTS <- c(
  library = "package", require = "package", requireNamespace = "package", source = "file", sys.source = "file",
  system = "command", system2 = "command"
)

add_entry_hook <- function(package, name, callback_name) {
  prepend_code(package, name, build_dispatch_call(name, callback_name, NULL))
}

add_exit_hook <- function(package, name, callback_name) {
  registration <- call("on.exit", build_dispatch_call(name, callback_name, quote(returnValue())), add = TRUE)
  original <- asNamespace(package)[[name]]
  if (is.function(original) && "on.exit" %in% all.names(body(original))) {
    prepend_code(package, name, registration, preserve_exit_hook(body(original), registration))
  } else {
    prepend_code(package, name, registration)
  }
}

# Return `code` with `registration` repeated after each on.exit() that would remove the hook, by not having add = TRUE.
preserve_exit_hook <- function(code, registration) {
  if (!is.call(code) || get_call_name(code) %in% c("function", "quote")) return(code)
  if (get_call_name(code) == "on.exit") {
    is_appended <- isTRUE(match.call(args(on.exit), code)$add)
    return(if (is_appended) code else call("{", code, registration))
  }
  for (index in which(vapply(as.list(code), is.call, NA))) code[[index]] <- preserve_exit_hook(code[[index]], registration)
  code
}

# The call checks that the capture code is loaded, because the script may save the function or send it to another R.
build_dispatch_call <- function(name, callback_name, value_expression) {
  bquote(if (!is.null(.AutoloadEnv$.r2check)) {
    .AutoloadEnv$.r2check$dispatch_hook(.(callback_name), .(name), environment(), .(value_expression))
  })
}

# Replace the function `name` of `package` by one that runs `code` and then `function_body`. The default is the
# original's byte code, which R would take most of a second to compile again.
prepend_code <- function(package, name, code, function_body = get_body_code(original)) {
  namespace <- asNamespace(package)
  original <- namespace[[name]]
  if (typeof(original) != "closure" || isS4(original)) return()
  hooked <- as.function(c(formals(original), call("{", code, function_body)), environment(original))
  attributes(hooked) <- attributes(original)
  search_name <- paste0("package:", package)
  for (env in c(namespace, if (search_name %in% search()) as.environment(search_name))) {
    if (!exists(name, env, inherits = FALSE)) next
    unlockBinding(name, env)
    assign(name, hooked, env)
    lockBinding(name, env)
  }
}

# A generic keeps its source, since S7 recognises one by the UseMethod() in its body.
get_body_code <- function(original) {
  if ("UseMethod" %in% all.names(body(original))) body(original) else .Internal(bodyCode(original))
}

dispatch_hook <- function(callback_name, name, locals, value) {
  if (state$are_hooks_disabled) return()
  force(value)
  frame <- Position(function(other) identical(other, locals), sys.frames())
  # The argument is evaluated with hooks enabled, so that a model fitted in it is captured, and its error is the script's.
  argument <- FORCED_ARGUMENTS[name]
  if (!is.na(argument) && !eval(call("missing", as.name(argument)), locals)) {
    if (!name %in% c("library", "require") || isTRUE(locals$character.only)) value <- get(argument, locals)
  }
  run_without_hooks(get(callback_name)(name = name, frame = frame, locals = locals, value = value))
}

# Evaluate `expression` with hooks, warnings and the JIT compiler disabled. An error in it is reported as an unchecked
# call, since a model may have been missed.
run_without_hooks <- function(expression) {
  if (state$are_hooks_disabled) return(invisible())
  state$are_hooks_disabled <- TRUE
  state$jit_level <- compiler::enableJIT(0)
  on.exit({
    compiler::enableJIT(state$jit_level)
    state$are_hooks_disabled <- FALSE
  })
  tryCatch(
    suppressWarnings(expression),
    error = function(error) report_unchecked(get_top_level_location(), "", "failed", conditionMessage(error))
  )
  invisible()
}

run_when_loaded <- function(package, callback) {
  if (isNamespaceLoaded(package)) callback() else setHook(packageEvent(package, "onLoad"), function(...) callback())
}
