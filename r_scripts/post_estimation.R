# Post-estimation: robust covariances, predictions, cross-validation and ANOVA. Each compute_*_statistics() returns a
# list under the names of harness/model/statistics.py. It needs fit.R.

is_glm <- function(fit) inherits(fit, "glm")

# Return the covariance of the coefficients of `fit`. `spec` has the kind of estimator, and its clusters or its lag.
compute_robust_covariance <- function(fit, spec) {
  if (!requireNamespace("sandwich", quietly = TRUE)) stop("vcov needs the R package sandwich; install it")
  switch(spec$kind,
    cluster = sandwich::vcovCL(fit, cluster = spec$clusters),
    `newey-west` = sandwich::NeweyWest(fit, lag = spec$lag, prewhite = FALSE),
    sandwich::vcovHC(fit, type = spec$kind)
  )
}

# Return 1 - deviance(`predicted`) / deviance(mean of `y`), which for least squares is 1 - RSS/TSS.
# Rows where `is_complete` is FALSE are excluded. A prediction outside the family's range gives NaN.
compute_out_of_sample_r2 <- function(fit, y, predicted, weights, is_complete = TRUE) {
  is_complete <- is_complete & !is.na(y)
  y <- y[is_complete]
  weights <- rep_len(if (length(weights)) weights else 1, length(is_complete))[is_complete]
  if (length(unique(y[weights > 0])) < 2) return(NA_real_)
  upper_bound <- c(binomial = 1, poisson = Inf)[sub("quasi", "", stats::family(fit)$family)]
  if (!is.na(upper_bound) && any(predicted[is_complete] < 0 | predicted[is_complete] > upper_bound, na.rm = TRUE)) return(NaN)
  deviance <- function(mu) sum(stats::family(fit)$dev.resids(y, rep_len(mu, length(y)), weights))
  1 - deviance(predicted[is_complete]) / deviance(stats::weighted.mean(y, weights))
}

predict_response <- function(fit, new_data) unname(stats::predict(fit, new_data, type = "response"))

# Return the predictions of `fit` for `new_data`, and with `has_response` their R².
compute_test_statistics <- function(fit, new_data, has_response) {
  if (is_glm(fit)) {
    linear_predictor <- stats::predict(fit, new_data)
    statistics <- list(predictions.fit = predict_response(fit, new_data))
  } else {
    confidence_interval <- stats::predict(fit, new_data, interval = "confidence")
    linear_predictor <- unname(confidence_interval[, "fit"])
    statistics <- list(predictions.fit = linear_predictor)
    prediction_interval <- stats::predict(fit, new_data, interval = "prediction", weights = 1)
    statistics$predictions.conf_low <- confidence_interval[, "lwr"]
    statistics$predictions.conf_high <- confidence_interval[, "upr"]
    statistics$predictions.pred_low <- prediction_interval[, "lwr"]
    statistics$predictions.pred_high <- prediction_interval[, "upr"]
  }
  if (has_response) {
    y <- eval(attr(fit$terms, "predvars")[[2]], new_data, environment(fit$terms))
    trials <- if (NCOL(y) == 2) rowSums(y)
    if (NCOL(y) == 2) y <- y[, 1] / pmax(trials, 1e-300)
    if (!is.numeric(y) && !is.logical(y)) y <- as.character(y) != levels(fit$model[[1]])[1]
    predictors <- stats::model.frame(stats::delete.response(fit$terms), new_data, na.action = stats::na.pass)
    # The frame also has the variables that the formula only subtracts.
    predictors <- predictors[rowSums(as.matrix(attr(attr(predictors, "terms"), "factors"))) > 0]
    is_complete <- !is.na(linear_predictor) & (if (ncol(predictors)) stats::complete.cases(predictors) else TRUE)
    statistics$test_r2 <- compute_out_of_sample_r2(fit, as.double(y), statistics$predictions.fit, trials, is_complete)
  }
  statistics
}

# Return the out-of-fold predictions and their R². `data` has the fitted rows, and `refit` fits the model to a subset.
compute_fold_statistics <- function(fit, data, folds, refit) {
  out_of_fold <- numeric(length(folds))
  for (fold in unique(folds)) {
    is_held_out <- folds == fold
    out_of_fold[is_held_out] <- predict_response(refit(data[!is_held_out, , drop = FALSE]), data[is_held_out, , drop = FALSE])
  }
  list(out_of_fold = out_of_fold, cv_r2 = compute_out_of_sample_r2(fit, get_response(fit), out_of_fold, get_weights(fit)))
}

# Return the ANOVA table of `fit`, with sums of squares of `type` 1, 2 or 3.
compute_anova_statistics <- function(fit, type) {
  labels <- attr(fit$terms, "term.labels")
  table <- if (type == 1) as.matrix(stats::anova(fit)) else compute_adjusted_anova(fit, type)
  # R leaves out a term that adds nothing. The last row is the residuals'.
  table <- table[match(labels, rownames(table)[-nrow(table)]), , drop = FALSE]
  list(anova.df = table[, 1], anova.sum_sq = table[, 2], anova.f = table[, 4], anova.p = table[, 5])
}

# Types II and III, as car defines them: a term is added last to the terms that do not contain it, or to all others.
compute_adjusted_anova <- function(fit, type) {
  x <- stats::model.matrix(fit)
  membership_matrix <- attr(fit$terms, "factors") > 0
  y <- get_response(fit) - (if (is.null(fit$offset)) 0 else fit$offset)
  # One rotation of the columns and the response leaves a few rows with the same sums of squares, for every term.
  rotated <- qr(unname(cbind(x, y)) * sqrt(if (is.null(fit$weights)) 1 else fit$weights), tol = 0)
  r_factor <- qr.R(rotated)[, order(rotated$pivot), drop = FALSE]
  variance <- stats::deviance(fit) / fit$df.residual
  rows <- lapply(seq_len(NCOL(membership_matrix) * (length(membership_matrix) > 0)), function(term) {
    contains_term <- colSums(membership_matrix[membership_matrix[, term], , drop = FALSE]) == sum(membership_matrix[, term])
    base_columns <- which(!attr(x, "assign") %in% if (type == 2) which(contains_term) else term)
    extended_fit <- stats::lm.fit(r_factor[, c(base_columns, which(attr(x, "assign") == term)), drop = FALSE], r_factor[, ncol(r_factor)])
    added_columns <- which(extended_fit$qr$pivot[seq_len(extended_fit$rank)] > length(base_columns))
    if (!length(added_columns)) return(rep(NA_real_, 5))
    sum_sq <- sum(extended_fit$effects[added_columns]^2)
    f <- sum_sq / length(added_columns) / variance
    c(length(added_columns), sum_sq, sum_sq / length(added_columns), f, stats::pf(f, length(added_columns), fit$df.residual, lower.tail = FALSE))
  })
  matrix(c(unlist(rows), rep(NA_real_, 5)), ncol = 5, byrow = TRUE, dimnames = list(c(colnames(membership_matrix), ""), NULL))
}

# Return the F or chi-squared test of `fit` against the nested model `reduced_fit`.
compute_nested_statistics <- function(fit, reduced_fit) {
  if (!is_glm(fit)) {
    test <- stats::anova(reduced_fit, fit)[2, ]
    return(list(nested.df = test$Df, nested.f = test$F, nested.p = test$`Pr(>F)`))
  }
  has_fixed_dispersion <- fit$family$family %in% c("binomial", "poisson")
  test <- stats::anova(reduced_fit, fit, test = if (has_fixed_dispersion) "Chisq" else "F")[2, ]
  list(nested.df = test$Df, nested.deviance = test$Deviance, nested.f = test[["F"]], nested.p = test[[ncol(test)]])
}
