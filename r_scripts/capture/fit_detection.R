# The callbacks that detect a fit, or a model that cannot be checked. hooks.R describes their arguments.

# Fitters whose models cannot be checked, unless an adapter lists them. watch_caller() and after_statement() detect more.
UNSUPPORTED_FITTERS <- list(
  stats = c(
    "nls", "loess", "arima", "ar", "ppr", "smooth.spline", "loglin", "lm.fit", "lm.wfit", "glm.fit", "lsfit", ".lm.fit"
  ),
  MASS = c("rlm", "lqs", "glm.nb", "polr", "lm.ridge", "lm.gls", "glmmPQL", "loglm", "lda", "qda"),
  nlme = c("lme", "gls", "nlme", "gnls", "lmList", "nlsList"),
  lme4 = c("lmer", "glmer", "nlmer", "glmer.nb", "lmList"), lmerTest = "lmer", glmmTMB = "glmmTMB",
  mgcv = c("gam", "bam", "gamm"), gam = "gam", VGAM = c("vglm", "vgam"), gamlss = "gamlss",
  survival = c("coxph", "survreg", "clogit"), nnet = c("multinom", "nnet"), ordinal = c("clm", "clmm"),
  AER = c("ivreg", "tobit"), ivreg = "ivreg", plm = c("plm", "pgmm", "pggls"), dynlm = "dynlm", systemfit = "systemfit",
  fixest = c("feols", "feglm", "fepois", "fenegbin"), lfe = "felm", estimatr = c("lm_robust", "iv_robust", "lm_lin"),
  quantreg = c("rq", "nlrq"), robustbase = c("lmrob", "glmrob", "ltsReg"), betareg = "betareg", mlogit = "mlogit",
  pscl = c("zeroinfl", "hurdle"), geepack = "geeglm", survey = "svyglm", rms = c("ols", "lrm", "cph", "Glm"),
  glmnet = c("glmnet", "cv.glmnet"), leaps = "regsubsets", pls = c("plsr", "pcr"), biglm = c("biglm", "bigglm"),
  caret = "train", parsnip = c("fit.model_spec", "fit_xy.model_spec"), workflows = "fit.workflow",
  afex = c("aov_car", "aov_ez", "aov_4", "mixed"), forecast = c("tslm", "Arima", "auto.arima"), metafor = c("rma", "rma.uni", "rma.mv"),
  brms = "brm", rstanarm = c("stan_glm", "stan_lm", "stan_lmer", "stan_glmer"), lavaan = c("sem", "cfa"),
  rpart = "rpart", randomForest = "randomForest", ranger = "ranger"
)

# Hook the fitters of `package`, which must be loaded.
hook_fitters <- function(package) {
  adapter <- state$adapters[[package]]
  for (name in adapter$FITTERS) add_exit_hook(package, name, "after_fit")
  unsupported_names <- setdiff(UNSUPPORTED_FITTERS[[package]], c(adapter$FITTERS, adapter$WRAPPERS))
  for (name in unsupported_names) add_entry_hook(package, name, "before_unsupported_fit")
  state$fitters <- c(state$fitters, mget(as.character(adapter$FITTERS), asNamespace(package)))
  state$wrappers <- c(state$wrappers, mget(as.character(adapter$WRAPPERS), asNamespace(package)))
}

is_fitter_frame <- function(frame) any(vapply(state$fitters, identical, NA, sys.function(frame)))

is_fitter_wrapper_frame <- function(frame) any(vapply(state$wrappers, identical, NA, sys.function(frame)))

# Store the model frame and its `data`. lm() never evaluates its own `data` argument, and evaluating it afterwards
# would repeat any random draw in it.
after_model_frame <- function(frame, locals, value, ...) {
  watch_caller(frame)
  if (!is.data.frame(value) || !exists("formula", locals, inherits = FALSE) || eval(quote(missing(formula)), locals)) return()
  data_index <- if (!is.list(locals$formula)) match("data", eval(quote(...names()), locals)) else NA
  data <- if (!is.na(data_index)) eval(call("...elt", data_index), locals)
  state$last_inputs <- list(model_frame = value, data = data)
}

# A package function that builds a model frame may be an unknown fitter. Add an exit hook to inspect what it returns.
watch_caller <- function(frame) {
  # lm() calls model.frame() through eval(), which takes two frames.
  if (frame > 3 && identical(sys.function(frame - 3), lm)) return()
  if (any(vapply(sys.frames()[seq_len(frame)], identical, NA, state$watched_frame))) return()
  entry_frame <- find_package_entry_frame(frame)
  if (is.null(entry_frame)) return()
  state$watched_frame <- sys.frame(entry_frame)
  if (is_fitter_frame(entry_frame)) return()
  name <- get_frame_function_name(entry_frame)
  action <- bquote(.AutoloadEnv$.r2check$dispatch_hook("after_watched_call", .(name), environment(), returnValue()))
  do.call(on.exit, list(action, add = TRUE), envir = state$watched_frame)
}

after_watched_call <- function(name, frame, value, ...) {
  state$watched_frame <- NULL
  # Other hooks report these.
  if (identical(find_extractor(value)$model_class, "linear")) return()
  if (inherits(value, "aovlist") || name %in% c("step", "stepAIC")) return()
  if (nzchar(name) && startsWith(get_fitter_name(value), name)) {
    report_unchecked(locate_call(find_script_frames(frame)), name, "kind")
  }
}

after_fit <- function(name, frame, value, ...) {
  inputs <- state$last_inputs
  state$last_inputs <- NULL
  # The call failed, or returned only its model frame.
  if (is.null(value) || is.data.frame(value)) return()
  frames <- find_script_frames(frame)
  if (is.null(frames)) return(report_package_fit(frame))
  if (!identical(attr(inputs$model_frame, "terms"), get_component(value, "terms"))) inputs <- NULL
  report_fit(value, locate_call(frames), name, frames, inputs$model_frame, inputs$data)
}

# Of all that step() fits, only the selected model is the script's. If it took no step, that model is reported already.
after_step <- function(name, frame, value, ...) {
  frames <- find_script_frames(frame)
  if (is.null(frames) || is.null(value)) return()
  state$is_statement_reported <- TRUE
  if (is.null(find_extractor(value)) || NROW(get_component(value, "anova")) > 1) report_fit(value, locate_call(frames), name)
}

# Report that a package, and not the script, called the fitter in `frame`.
report_package_fit <- function(frame) {
  entry_frame <- find_package_entry_frame(frame)
  if (is.null(entry_frame)) return()
  write_event(
    "unchecked", location = locate_call(entry_frame), name = get_frame_function_name(entry_frame),
    cause = "package", detail = get_frame_package(entry_frame)
  )
}

before_unsupported_fit <- function(name, frame, ...) {
  frames <- find_script_frames(frame)
  if (is.null(frames) || !is.null(Find(is_fitter_wrapper_frame, frames))) return()
  state$watched_frame <- sys.frame(frame)
  # parsnip's methods are called by their generic's name.
  report_unchecked(locate_call(frames), c(sys.frame(frame)$.Generic, name)[1], "kind")
}

# Another R process has none of these hooks.
before_subprocess <- function(name, frame, value, ...) {
  starts_r <- name == "sendCall" || any(grepl("(^|[ /'\"])R(script)?($|[ '\"])", value))
  if (name == "sendCall") frame <- max(which(sys.parents()[seq_len(frame)] == 0))
  if (starts_r && length(find_script_frames(frame)) == 1) {
    report_unchecked(locate_call(frame), get_call_name(sys.call(frame)), "elsewhere")
  }
}

# Report `value` if it is a model that `statement` fitted with a function that has no hook.
after_statement <- function(statement, value) {
  if (state$is_statement_reported) return()
  name <- get_fitter_name(value)
  called_names <- setdiff(all.names(statement), all.vars(statement))
  if (name %in% called_names || (nzchar(name) && "update" %in% called_names)) {
    report_unchecked(get_top_level_location(), name, "kind")
  }
}

# Return whether `value` is a fitted model of any class. No method is called, since the model's package may be absent.
is_model <- function(value) {
  classes <- attr(value, "class")
  if (isS4(value)) return(any(c("call", "Call") %in% names(attributes(value))))
  if (!is.list(value) || is.null(classes) || "data.frame" %in% classes) return(FALSE)
  has_method <- function(generic) any(paste0(generic, ".", classes) %in% names(.__S3MethodsTable__.))
  has_estimates <- any(c("coefficients", "coef") %in% attr(value, "names"))
  has_estimates || "aovlist" %in% classes || any(vapply(c("logLik", "vcov", "coef", "predict"), has_method, NA))
}

# Return the name of the function in the stored call of `value`, or "" if it has no call or is not a model.
get_fitter_name <- function(value) if (is_model(value)) get_call_name(get_component(value, "call")) else ""
