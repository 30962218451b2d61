# Find the statements that have the comment `# r2check: ignore`. harness/audit/waivers.py reads the events.

WAIVER_PATTERN <- "^#+\\s*r2check:\\s*ignore(?:$|[\\s:,]+)"

# Write an event for each waiver in the parsed file `code`.
report_waivers <- function(code) {
  tokens <- code$tokens
  comment_rows <- which(tokens$token == "COMMENT")
  comment_rows <- comment_rows[grepl(WAIVER_PATTERN, tokens$text[comment_rows], perl = TRUE, useBytes = TRUE)]
  if (!length(comment_rows)) return()
  # A position orders tokens by line, and then by column.
  line_width <- max(tokens$col1, tokens$col2) + 1
  tokens$start <- tokens$line1 * line_width + tokens$col1
  tokens$end <- tokens$line2 * line_width + tokens$col2
  # The parser groups the statements of a block that has a semicolon in nodes of type exprlist.
  block_ids <- c(0, tokens$parent[tokens$token == "'{'"], tokens$id[tokens$token == "exprlist"])
  statements <- tokens[tokens$parent %in% block_ids & !tokens$terminal & tokens$token != "exprlist", ]
  terminals <- tokens[tokens$terminal & !tokens$token %in% c("COMMENT", "';'"), ]
  for (row in comment_rows) {
    statement <- find_waived_statement(tokens[row, ], statements, terminals)
    if (!nrow(statement)) next
    location <- list(file = code$path, line = statement$line1, text = "", via_files = character(), via_lines = numeric())
    reason <- sub("\\s+$", "", sub(WAIVER_PATTERN, "", tokens$text[row], perl = TRUE, useBytes = TRUE), useBytes = TRUE)
    write_event("waiver", location = location, line_count = statement$line2 - statement$line1 + 1, reason = reason)
  }
}

# Return the row of `statements` that the token `comment` belongs to, or no row. `terminals` are the tokens of code.
find_waived_statement <- function(comment, statements, terminals) {
  preceding_ends <- terminals$end[terminals$line2 == comment$line1]
  next_line_starts <- terminals$start[terminals$line1 == comment$line1 + 1]
  position <- if (length(preceding_ends)) {
    max(preceding_ends)
  } else if (min(next_line_starts, Inf) %in% statements$start) {
    min(next_line_starts)
  } else {
    comment$start
  }
  enclosing <- statements[statements$start <= position & position <= statements$end, ]
  enclosing[which.max(enclosing$start), ]
}
