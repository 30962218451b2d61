# The adapter for lm(), aov() and glm(). capture/adapter_registry.R describes the interface.

FITTERS <- c("lm", "glm")
WRAPPERS <- c("aov", "manova")

identify_lm_call <- function(fit, name, frames) {
  aov_frame <- Find(function(frame) identical(sys.function(frame), aov), frames)
  if (is.null(aov_frame)) return(list(name = c(name, if (inherits(fit, "aov")) "aov" else "lm")[1]))
  aov_terms <- terms(sys.frame(aov_frame)$formula, "Error", allowDotAsName = TRUE)
  list(name = "aov", cause = if (!is.null(attr(aov_terms, "specials")$Error)) "strata")
}

identify_glm_call <- function(fit, name, frames) {
  # Another method may be another estimator, as bias reduction is.
  is_default_method <- identical(fit[["method"]], "glm.fit") || identical(fit[["method"]], stats::glm.fit)
  if (is_default_method) list(name = c(name, "glm")[1]) else list(name = "glm(method = ...)", cause = "kind")
}

list_lm_responses <- function(fit) {
  if (!inherits(fit, "mlm")) return("")
  left_side <- fit$terms[[2]]
  response_count <- ncol(fit$residuals)
  expressions <- if (get_call_name(left_side) == "cbind" && length(left_side) == response_count + 1) {
    vapply(as.list(left_side)[-1], deparse1, "")
  } else {
    sprintf("%s[, %d]", deparse1(left_side), seq_len(response_count))
  }
  column_names <- colnames(fit$residuals)
  if (is.null(column_names)) expressions else ifelse(nzchar(column_names), column_names, expressions)
}

# model.frame() would evaluate the data again, which may have changed since the fit.
get_stored_model_frame <- function(fit) {
  if (is.null(fit[["model"]])) stop("it was kept without its model frame (model = FALSE)")
  fit[["model"]]
}

extract_linear_values <- function(fit, model_frame, response_index) {
  if (inherits(fit, "glm") && is.null(fit[["y"]])) stop("it was kept without its response (y = FALSE)")
  fit <- normalize_fit(fit, model_frame, response_index)
  c(extract_statistics(fit), extract_design(fit))
}

# Return `fit` as lm() or glm() gives it with default arguments, for the response at `response_index`.
normalize_fit <- function(fit, model_frame, response_index) {
  if (inherits(fit, "mlm")) {
    for (name in c("coefficients", "residuals", "fitted.values", "effects", "offset")) {
      if (is.matrix(fit[[name]])) fit[[name]] <- setNames(fit[[name]][, response_index], rownames(fit[[name]]))
    }
    model_frame[[1]] <- model_frame[[1]][, response_index]
  }
  # A saved model may come from an R with another collation.
  for (name in names(fit$xlevels)) {
    if (is.character(model_frame[[name]])) model_frame[[name]] <- factor(model_frame[[name]], fit$xlevels[[name]])
  }
  fit$model <- model_frame
  if (!inherits(fit, "glm")) class(fit) <- "lm"
  if (is.null(fit[["qr"]]) && fit$rank > 0) {
    weights <- if (is.null(fit$weights)) rep(1, nrow(model_frame)) else fit$weights
    fit$qr <- lm.wfit(model.matrix(fit), as.double(fit$residuals), weights)$qr
    if (fit$qr$rank != fit$rank) stop("it was fitted with qr = FALSE and a non-default tol")
  }
  fit
}

LM_CLASSES <- list(
  "lm", c("mlm", "lm"), c("aov", "lm"), c("maov", "aov", "mlm", "lm"), c("manova", "maov", "aov", "mlm", "lm")
)

EXTRACTORS <- list(
  create_extractor(
    LM_CLASSES, "linear", identify_call = identify_lm_call, list_responses = list_lm_responses,
    get_model_frame = get_stored_model_frame, extract_values = extract_linear_values
  ),
  create_extractor(
    list(c("glm", "lm")), "linear", identify_call = identify_glm_call,
    get_model_frame = get_stored_model_frame, extract_values = extract_linear_values
  )
)
