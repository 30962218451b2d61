# Generates data frames with random column classes and level names, saves each, and prints its lm fit.

set.seed(20)
n <- 60

alphabets <- strsplit(c(
  "abAB 1-_.é", "ІЇЄҐКЛАяіїєґ", "ıiIİşsçcğgöo", "あアかカがー漢字ｱ", "پبچجکكیي", "$€<+#%(\u00a0ßsæøå", "αάΩω가나😀"
), "")
draw_levels <- function() {
  letters <- sample(alphabets, 1)[[1]]
  repeat {
    levels <- replicate(4, paste(sample(letters, sample(3, 1), TRUE), collapse = ""))
    if (!anyDuplicated(levels)) return(levels)
  }
}
draw_groups <- function(levels = draw_levels()) sample(rep_len(levels, n))
draw_factor <- function(...) {
  levels <- draw_levels()
  factor(draw_groups(levels), levels, ...)
}
insert_na <- function(x) replace(x, sample(n, 3), NA)
set_contrasts <- function(x, value, ...) `contrasts<-`(x, ..., value = value)
draw_times <- function(step) .POSIXct(1.71e9 + draw_groups(0:3) * step, sample(c("America/New_York", "Asia/Kolkata", "GMT+3", ""), 1))

# Returns a column and a formula term with _ in its position. `interpreted` is its value with the class's package loaded.
make_column <- function(saved, term = "_", interpreted = saved) list(saved = saved, term = term, interpreted = interpreted)
generators <- list(
  double = function() make_column(insert_na(rnorm(n))),
  integer = function() make_column(insert_na(sample(100L, n))),
  logical = function() make_column(insert_na(draw_groups(c(TRUE, FALSE)))),
  descending = function() make_column(n:1, "log(_)"),
  descending_doubles = function() make_column(as.double(n:1), "sqrt(_)"),
  sorted = function() make_column(sort(rnorm(n))),
  deferred_text = function() make_column(as.character(draw_groups(c(1e5, 1 / 3, 20, 1e-4)))),
  series = function() make_column(ts(rnorm(n), start = 1990, frequency = 4)),
  as_is = function() make_column(I(rnorm(n))),
  as_is_text = function() make_column(I(draw_groups())),
  one_dimension = function() make_column(array(rnorm(n))),
  scaled = function() make_column(scale(rnorm(n))),
  matrix = function() make_column(insert_na(matrix(rnorm(2 * n), n))),
  named_matrix = function() make_column(I(cbind(left = rnorm(n), right = rnorm(n)))),
  basis = function() make_column(poly(rnorm(n), 2)),
  date = function() make_column(insert_na(.Date(runif(n, -50, 50)))),
  date_levels = function() make_column(.Date(draw_groups(c(-0.5, 1.25, 1.75, 3))), "factor(_)"),
  integer_date = function() make_column(.Date(sample(400L, n))),
  time = function() make_column(.POSIXct(runif(n, 0, 100), "Asia/Tokyo")),
  time_levels = function() make_column(draw_times(8.5 * 3600), "factor(_)"),
  time_days = function() make_column(draw_times(15 * 3600), "factor(as.Date(_))"),
  duration = function() make_column(as.difftime(runif(n), units = sample(c("mins", "weeks"), 1))),
  text = function() make_column(insert_na(draw_groups())),
  latin1 = function() make_column(iconv(draw_groups(c("é", "e", "Å", "z")), "UTF-8", "latin1")),
  factor = function() make_column(insert_na(draw_factor())),
  ordered = function() make_column(draw_factor(ordered = TRUE)),
  unused_level = function() make_column(factor(draw_groups(c("a", "b")), c("z", "b", "a"))),
  na_level = function() make_column(addNA(insert_na(draw_factor()))),
  named_contrasts = function() make_column(set_contrasts(draw_factor(), sample(c("contr.sum", "contr.helmert", "contr.SAS"), 1))),
  contrast_matrix = function() make_column(set_contrasts(draw_factor(), contr.sum(4))),
  labelled_contrasts = function() make_column(set_contrasts(draw_factor(ordered = TRUE), cbind(first = c(3, -1, -1, -1)))),
  fewer_contrasts = function() make_column(set_contrasts(draw_factor(), contr.helmert(4), how.many = sample(2, 1))),
  dropped_contrasts = function() make_column(set_contrasts(factor(draw_groups(1:3), 1:4), contr.sum(4))),
  integer64 = function() {
    low <- sample(1e6, n)
    bits <- readBin(writeBin(as.integer(rbind(low, 1)), raw(), endian = "little"), "double", n, endian = "little")
    make_column(structure(bits, class = "integer64"), "I(_ - 2^32)", 2^32 + low)
  },
  labelled = function() {
    x <- draw_groups(c(1, 2, 5))
    make_column(structure(x, labels = c(low = 1, high = 5), class = c("haven_labelled", "vctrs_vctr", "double")), interpreted = x)
  },
  user_missing = function() {
    x <- replace(rnorm(n), 1:3, c(-9, 98, 99))
    classes <- c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
    make_column(structure(x, na_values = -9, na_range = c(90, Inf), class = classes), interpreted = replace(x, 1:3, NA))
  }
)

as_frame <- function(columns, class = "data.frame") structure(columns, row.names = c(NA, -n), class = class)
classes <- list("data.frame", c("tbl_df", "tbl", "data.frame"), c("data.table", "data.frame"))
savers <- list(
  rds = function(d, file) saveRDS(d, file, compress = sample(c("gzip", "bzip2", "xz"), 1)),
  rds = function(d, file) saveRDS(d, file, compress = FALSE, version = 2),
  RData = function(d, file) save(d, draw_levels, n, file = file)
)

# Each class is the first column of three frames. The other two columns are drawn at random.
for (i in seq_len(3 * length(generators))) {
  kinds <- c(names(generators)[(i - 1) %% length(generators) + 1], sample(names(generators), 2))
  if (sum(kinds %in% c("descending", "descending_doubles", "sorted")) > 1) kinds[2:3] <- c("double", "text")
  columns <- setNames(lapply(generators[kinds], function(generate) generate()), c("a", "b", "d"))
  terms <- mapply(function(column, name) sub("_", name, column$term), columns, names(columns))
  formula <- sprintf(sample(c("y ~ %s + %s + %s", "y ~ 0 + %s + %s + %s", "y ~ %s * x + %s + %s"), 1), terms[1], terms[2], terms[3])
  base_columns <- list(y = rnorm(n), x = rnorm(n))
  frame <- as_frame(c(base_columns, lapply(columns, `[[`, "saved")), sample(classes, 1)[[1]])
  if (inherits(frame, "data.table")) attr(frame, ".internal.selfref") <- new("externalptr")
  saver <- savers[sample(length(savers), 1)]
  file <- paste0(i, "-", paste(kinds, collapse = "-"), ".", names(saver))
  saver[[1]](frame, file)
  fit <- suppressWarnings(lm(as.formula(formula), as_frame(c(base_columns, lapply(columns, `[[`, "interpreted")))))
  writeLines(paste(c(file, formula, nobs(fit), rbind(names(coef(fit)), sprintf("%.17g", coef(fit)))), collapse = "\t"))
}
