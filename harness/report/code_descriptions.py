"""What each finding code means."""

from harness.model.finding_codes import FindingCode

CODE_DESCRIPTIONS = {
    FindingCode.IMPLICIT_INTERCEPT: (
        "R² is taken about zero, not about the mean, although the columns span a constant. It credits the model "
        "with the mean of the response. A glm's null model likewise has no intercept. Quote the prediction R²."
    ),
    FindingCode.THROUGH_ORIGIN: (
        "The model has no constant, and R² is taken about zero, so it cannot be compared with an R² about the mean. "
        "The prediction R² can, and is negative if the mean predicts better."
    ),
    FindingCode.OFFSET: (
        "R² is taken against a baseline that has the offset, so it leaves out what the offset predicts. The "
        "prediction R² judges predictions of the response itself."
    ),
    FindingCode.OFFSET_IN_FITTED: (
        "R before 4.3.0 leaves the offset in the fitted values and takes MSS/(MSS + RSS), whose two parts then no "
        "longer add up to the TSS."
    ),
    FindingCode.EMPTY_MODEL: "The model has no columns, and R reports 0 by definition.",
    FindingCode.CONSTANT_RESPONSE: (
        "The response never varies, so R² is 0/0. Libraries print rounding noise, 1, NaN or −inf."
    ),
    FindingCode.SQUARED_CORRELATION: (
        "R² is the squared correlation of response and prediction, which forgives a wrong level or scale."
    ),
    FindingCode.TSS_CONVENTION: (
        "R², adjusted R² or F is measured against another baseline than R's. R centres when the formula has an "
        "intercept; statsmodels and linearmodels when the matrix spans a constant; the others always."
    ),
    FindingCode.AIC_PARAMETER_COUNT: (
        "AIC and BIC do not count σ as a parameter, so R's are larger by 2 and by log(n). Differences between "
        "models are unaffected."
    ),
    FindingCode.ZERO_WEIGHTS: (
        "Rows of weight zero count in n and the degrees of freedom, and for statsmodels' GLM in the rank. R leaves "
        "them out."
    ),
    FindingCode.RESCALED_WEIGHTS: (
        "The weights are R's times a constant, in a model whose dispersion is estimated. That changes sigma and the "
        "deviance, and no standard error."
    ),
    FindingCode.ALIASED_COEFFICIENTS: (
        "Some columns are redundant. R gives NA for the later ones; this fit shares the effect out, or drops "
        "others. The fitted values are the same."
    ),
    FindingCode.DIFFERENT_CODING: (
        "The same model has other columns, such as another reference level, raw powers or scaled predictors. The "
        "predictions are the same, and the coefficients mean other things."
    ),
    FindingCode.ROBUST_COVARIANCE: "The standard errors come from another estimator than R's.",
    FindingCode.DIFFERENT_CLUSTERS: "The errors are clustered on another partition of the rows.",
    FindingCode.NORMAL_P_VALUES: (
        "The p-values or the limits come from the normal distribution where R's come from t, or the other way round."
    ),
    FindingCode.P_VALUE_FLOOR: (
        "The coefficients' p-values are taken as 1 − cdf, so very small ones lose their digits or come out as 0."
    ),
    FindingCode.P_VALUE_ZERO: (
        "A p-value is 0 where R's is merely tiny. The normal distribution and 1 − cdf both give that."
    ),
    FindingCode.CLUSTER_DF: (
        "With clustered errors, t has one degree of freedom fewer than there are clusters. R's has the residual ones."
    ),
    FindingCode.FREQUENCY_WEIGHTS: (
        "A weight counts as that many rows, so n is their sum. R's weights are prior weights, and n is the rows."
    ),
    FindingCode.TRAINING_MEAN: (
        "The R² of rows that were not fitted is taken about the mean of those that were, not about their own."
    ),
    FindingCode.MEAN_OVER_FOLDS: (
        "Each fold gets its own R², and those are averaged. With small folds that lies far below the pooled R²."
    ),
    FindingCode.TERM_ORDER: (
        "A type I table depends on the order of the terms. R takes them as written, and patsy puts factors first."
    ),
    FindingCode.ANOVA_TYPE: "The ANOVA table is of another type than the one asked of R.",
    FindingCode.ANOVA_CONTRASTS: (
        "A type III table depends on the contrasts. Under treatment contrasts it tests each main effect at the "
        "other factor's reference level."
    ),
    FindingCode.MCFADDEN: (
        "The pseudo-R² is McFadden's, 1 − logLik/null logLik. It is the share of deviance only for a 0/1 response."
    ),
    FindingCode.COX_SNELL: "The pseudo-R² is Cox and Snell's, which statsmodels' summary of a GLM prints.",
    FindingCode.OBSERVED_INFORMATION: (
        "The standard errors come from the likelihood's own curvature. R's come from its expectation, which differs "
        "when the link is not the canonical one."
    ),
    FindingCode.LIKELIHOOD_DISPERSION: (
        "The likelihood, and so AIC, is taken at Pearson's dispersion. R takes it at the deviance over n."
    ),
    FindingCode.LIKELIHOOD_WEIGHTS: (
        "In the likelihood, a weight scales a row's precision or its one trial. R takes it as repeats of the row, "
        "or for a share as its number of trials."
    ),
    FindingCode.ALIASED_DF: "A term's degrees of freedom count its aliased columns, so its test is wrong.",
    FindingCode.UNWEIGHTED_ANOVA: (
        "The fit is weighted and the terms' sums of squares are not, as in statsmodels' type I table."
    ),
    FindingCode.UNWEIGHTED_DISPERSION: (
        "The dispersion takes each share for one trial, as statsmodels' does for two columns of counts, so the "
        "standard errors are too small."
    ),
    FindingCode.WRONG_DF: "A figure is computed with the wrong degrees of freedom.",
    FindingCode.SIGMA_OVER_N: (
        "σ² is RSS over n, not over the residual degrees of freedom, so sigma and the standard errors are too small."
    ),
    FindingCode.ONE_SIDED_P: "The p-values are those of one tail, and so half of R's.",
    FindingCode.UNWEIGHTED_MEAN: "The weighted TSS is taken about the unweighted mean.",
    FindingCode.UNWEIGHTED_SCORE: "The fit is weighted, and its R² is not.",
    FindingCode.ROUNDING: (
        "Sound solvers part by this much on this problem, as solving it again with its rows shuffled showed."
    ),
    FindingCode.CONVERGENCE: "An iterative solver stopped negligibly far from R's fit.",
    FindingCode.SEPARATION: (
        "The predictors fit some rows exactly, so some coefficients have no finite value. Each solver reports "
        "wherever it stopped, and those are not compared."
    ),
    FindingCode.NO_CONVERGENCE: "R's own glm did not converge, so no fit can be held against it.",
    FindingCode.NOT_CONVERGED: (
        "An iterative solver stopped more than negligibly far from the maximum, as happens on unscaled predictors."
    ),
    FindingCode.RANK_TOLERANCE: (
        "The design is nearly singular, and the library draws the line between signal and noise elsewhere than R. "
        "The fit is all but the same."
    ),
    FindingCode.KEPT_DIRECTION: (
        "The solver kept a direction that R drops as aliased, and that is more than rounding in the data."
    ),
    FindingCode.DROPPED_DIRECTION: (
        "The solver took a real direction of the design for noise and dropped it, so it fits a smaller model than R."
    ),
    FindingCode.FITTED_NOISE: (
        "Some columns are redundant but for rounding, and the solver fitted that rounding with huge coefficients."
    ),
    FindingCode.LOST_DIGITS: (
        "The error is that of an unstable solver, such as the normal equations or an SVD of unscaled columns. "
        "QR keeps those digits."
    ),
    FindingCode.SINGLE_PRECISION: "The data or the arithmetic are float32, which has seven digits.",
    FindingCode.NO_INTERCEPT: "R's model has an intercept, and this one has none.",
    FindingCode.FACTOR_AS_NUMBER: "R fits a variable as groups, and this model as one slope.",
    FindingCode.NUMBER_AS_FACTOR: "R fits a variable as one slope, and this model as groups.",
    FindingCode.DIFFERENT_COLUMNS: (
        "This model has other terms than R's. In a Python formula ^ is exclusive or, and brackets and factors in "
        "interactions follow other rules."
    ),
    FindingCode.WRONG_LABEL: "One of R's names is on another column or level, or on its column reversed.",
    FindingCode.DIFFERENT_ROWS: "This model is fitted on other rows than R's.",
    FindingCode.DIFFERENT_RESPONSE: (
        "This model has another response than R's. In a Python formula, arithmetic left of ~ is lost."
    ),
    FindingCode.DIFFERENT_WEIGHTS: "This model weights the rows otherwise than R's.",
    FindingCode.IGNORED_OFFSET: (
        "R's model has an offset, and this one has none. statsmodels' ols() accepts offset= and fits without it."
    ),
    FindingCode.DIFFERENT_FAMILY: "This model has another family or link than R's.",
    FindingCode.DIFFERENT_INSTRUMENTS: "This model has other instruments than R's.",
    FindingCode.DIFFERENT_ESTIMATOR: "This model is of another class than R's, or has another setting.",
    FindingCode.PENALTY: "The coefficients are shrunk by a ridge or lasso penalty. R's are not.",
    FindingCode.DIFFERENT_INTERVAL: (
        "The interval is of another kind: profile against Wald, prediction against confidence, or another level."
    ),
    FindingCode.PREDICTION_SCALE: "One side predicts on the scale of the link, and the other on that of the response.",
    FindingCode.DIFFERENT_TEST: (
        "It is another test or hypothesis, such as Welch's against the pooled t test, or a continuity correction."
    ),
    FindingCode.SWAPPED_ARGUMENTS: "Two arguments are exchanged, as in `r2_score(predicted, actual)`.",
    FindingCode.RANDOM_DRAWS: (
        "It is the same specification on other random rows. R and Python draw different numbers from one seed. To "
        "compare exactly, write R's row indices to a file, and read them in the port."
    ),
    FindingCode.DIFFERENT_OUTPUT: "The port prints other numbers where R prints these, and no closer cause was proved.",
    FindingCode.NOT_CHECKED: (
        "The call requests a result that this model does not give, or that cannot be compared with R's on this data."
    ),
    FindingCode.UNEXPLAINED: (
        "No known convention, solver or mistake gives this number. Trust neither side until you know why: the fault "
        "may be in the fit, or in r2check."
    ),
}
