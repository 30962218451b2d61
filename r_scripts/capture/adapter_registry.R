# The registry of adapters, and the default extractor.
#
# An adapter is the file ../adapters/PACKAGE.R. It can call any function of capture/ and of fit.R, and it defines:
#   FITTERS     the names of the package's functions that return a model
#   WRAPPERS    optionally, the names of its functions that call a fitter on the script's behalf, as aov() calls lm()
#   EXTRACTORS  a list of create_extractor() results

load_adapters <- function() {
  state$adapters <- list()
  state$extractors <- utils::hashtab()
  for (file in list.files(adapter_directory, "[.]R$")) {
    adapter <- new.env(parent = parent.env(environment()))
    sys.source(file.path(adapter_directory, file), adapter)
    state$adapters[[sub("[.]R$", "", file)]] <- adapter
    for (extractor in adapter$EXTRACTORS) {
      for (classes in extractor$classes) utils::sethash(state$extractors, classes, extractor)
    }
  }
}

# Return the extractor for the exact class of `fit`, or NULL. Inheritance is ignored: rlm inherits from lm, but is not
# least squares.
find_extractor <- function(fit) {
  classes <- as.vector(attr(fit, "class"))
  if (length(classes)) utils::gethash(state$extractors, classes)
}

# Return an extractor.
#   classes          a list of the complete class vectors that it applies to
#   model_class      the name of the model class, which the Python adapters also use
#   get_settings     function(fit): a named list of strings, the choices that define the estimator
#   identify_call    function(fit, name, frames): list(name, cause), the function name to report and, if the fit cannot
#                    be checked, a cause of harness/audit/capture_types.py. `name` is NULL for a saved model, and
#                    `frames` lead from the fitter to the script
#   list_responses   function(fit): the name of each response, or "" if there is only one
#   get_model_frame  function(fit): the model frame, if it was not captured during the call
#   extract_values   function(fit, model_frame, response_index): c(pack_statistics(), serialize_design()) of fit.R
create_extractor <- function(classes, model_class,
                             get_settings = function(fit) list(),
                             identify_call = function(fit, name, frames) list(name = c(name, class(fit))[1]),
                             list_responses = function(fit) "",
                             get_model_frame = function(fit) model.frame(fit),
                             extract_values = extract_default_values) {
  as.list(environment())
}

# Return the statistics and design of `fit`, from coef(), vcov(), fitted() and `model_frame`.
extract_default_values <- function(fit, model_frame, response_index) {
  coefficients <- coef(fit)
  coefficient_names <- names(coefficients)
  terms <- attr(model_frame, "terms")
  full_matrix <- model.matrix(terms, model_frame, get_component(fit, "contrasts"))
  columns <- match(coefficient_names, colnames(full_matrix))
  if (!is.numeric(coefficients) || !length(columns) || anyNA(columns) || is.unsorted(columns, strictly = TRUE)) {
    stop("coef() does not return a vector that is named by the columns of the model matrix")
  }
  matrix <- structure(full_matrix[, columns, drop = FALSE], assign = attr(full_matrix, "assign")[columns])
  attr(terms, "intercept") <- as.integer("(Intercept)" %in% coefficient_names)

  # vcov() may omit aliased coefficients, or include other parameters.
  covariance <- as.matrix(vcov(fit))
  indices <- match(coefficient_names, rownames(covariance))
  if (anyNA(indices[!is.na(coefficients)])) stop("vcov() does not have a named row for each coefficient")
  covariance <- covariance[indices, indices, drop = FALSE]

  response <- model.response(model_frame)
  fitted_values <- fitted(fit)
  if (length(response) != nrow(model_frame) || length(fitted_values) != nrow(model_frame)) {
    stop("the response and fitted() must each have one value for each row of the model frame")
  }
  statistics <- list(coefficients = coefficients, std_errors = sqrt(diag(covariance)), vcov = covariance, fitted = fitted_values)
  c(
    pack_statistics(coefficient_names, statistics),
    serialize_design(matrix, model_frame, terms, response, model.weights(model_frame), model.offset(model_frame))
  )
}

# Return the list element or slot `name` of `fit`, or NULL. No method is called.
get_component <- function(fit, name) {
  if (isS4(fit)) attr(fit, name, exact = TRUE) else if (is.list(fit)) .subset2(fit, name)
}
