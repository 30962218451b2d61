# Convert columns between R's vectors and the wire format of harness/data/vectors.py.

# Return `values` as a vector of `kind`. A factor is sent as its codes, and any other kind as doubles.
as_column <- function(values, kind, levels) {
  switch(kind,
    integer = as.integer(values),
    logical = as.logical(values),
    date = .Date(values),
    time = .POSIXct(values, "UTC"),
    factor = structure(values, levels = levels, class = "factor"),
    ordered = structure(values, levels = levels, class = c("ordered", "factor"))
  )
}

# Return `x` with the attributes in `metadata`: matrix columns, time zone, UTC offsets, an NA level and contrasts.
with_attributes <- function(x, metadata) {
  if (length(metadata[["columns"]])) x <- matrix(x, ncol = length(metadata$columns), dimnames = list(NULL, metadata$columns))
  if (length(metadata[["zone"]])) attr(x, "tzone") <- metadata$zone
  if (length(metadata[["utc_offsets"]])) {
    x <- structure(x, utc_offsets = metadata$utc_offsets, class = c("written_time", class(x)))
  }
  if (length(metadata[["na_level"]])) attr(x, "levels")[metadata$na_level + 1] <- NA
  contrasts <- metadata[["contrasts"]]
  if (is.numeric(contrasts)) contrasts <- matrix(contrasts, nlevels(x), dimnames = list(NULL, metadata$contrast_labels))
  attr(x, "contrasts") <- contrasts
  x
}

# as.Date() gives the day that is written in a text such as 2024-03-08T22:00-05:00, and so it must once that is a time.
.S3method("as.Date", "written_time", function(x, ...) {
  if (...length()) NextMethod() else .Date(floor((as.double(x) + attr(x, "utc_offsets")) / 86400))
})

# Return each column of `frame` in the wire format. This is the inverse of as_column() and with_attributes().
serialize_data_frame <- function(frame) {
  get_column_labels <- function(matrix) as.character(if (is.null(colnames(matrix))) seq_len(ncol(matrix)) else colnames(matrix))
  lapply(frame, function(x) {
    if (is.character(x)) x <- factor(x)
    kinds <- c(ordered = "ordered", factor = "factor", Date = "date", POSIXct = "time")
    kind <- c(kinds[intersect(class(x), names(kinds))], typeof(x))[[1]]
    column <- list(values = as.double(x), kind = kind, levels = as.character(levels(x)))
    if (NCOL(x) > 1) column$columns <- get_column_labels(x)
    column$zone <- attr(x, "tzone")
    column$utc_offsets <- attr(x, "utc_offsets")
    if (anyNA(levels(x))) column$na_level <- which(is.na(levels(x))) - 1
    contrasts <- attr(x, "contrasts")
    column$contrasts <- if (is.matrix(contrasts)) as.double(contrasts) else contrasts
    if (is.matrix(contrasts)) column$contrast_labels <- get_column_labels(contrasts)
    column
  })
}

# Return the serialized columns of the data set `name` of the package datasets.
load_data_set <- function(name) {
  if (!name %in% names(getNamespaceInfo("datasets", "lazydata"))) stop("R has no data set of this name")
  serialize_data_frame(as.data.frame(getExportedValue("datasets", name)))
}
