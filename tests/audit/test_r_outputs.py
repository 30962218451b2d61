"""What an R script prints and writes, and the statement that each output is attributed to."""

import contextlib

import pytest

from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.audit.stdout_reader import MAX_STATEMENT_BYTES

SCRIPT = r"""write.csv(mtcars, file.path(tempdir(), "cars.csv")) # temporary
d <- read.csv(file.path(tempdir(), "cars.csv"))
fit <- lm(mpg ~ wt, d) # fit
mean(d$mpg) # autoprint
label <- "95% CI"
cat(label, coef(fit)[[2]], "\n") # literal
rounded <- round(mean(d$wt), 1)
print(rounded) # rounded
report <- function(x) {
  cat("inner", x, "\n") # function
  x + 1
}
report(41) # caller
for (i in 1:3) {
  cat("a", i, "\n") # loop
}
for (i in 1:1) {
  print(i) # first
  writeLines("second") # second
}
print.score <- function(x) {
  cat(round(x$value, 1), "\n") # method
  cat("same\n") # same-first
  cat("same\n") # same-second
}
structure(list(value = 2.04), class = "score")
text <- capture.output(print(1234), cat(5678)) # captured
message("own ", 1) # message
suppressMessages(message("hidden 2")) # suppressed
warning("warning 3") # warning
head(d) # head
d # raw
mtcars # dataset
print(summary(d)) # summary
str(d) # str
dim(d) # dim
main <- function() {
  local_data <- read.csv(file.path(tempdir(), "cars.csv"))
  print(head(local_data)) # local-head
  print(head(aggregate(mpg ~ am, local_data, max))) # local-aggregated
}
invisible(main())
d$z <- d$wt - mean(d$wt)
tail(d) # modified
start <- Sys.time()
cat("took", Sys.time() - start, "\n") # timing
system.time(sum(1:10)) # system-time
selected <- step(lm(mpg ~ wt + qsec + drat, d)) # step
for (i in 1:3) cat("\r", i) # progress
sessionInfo() # session
means <- aggregate(mpg ~ cyl, d, mean)
head(means) # aggregated
set.seed(1)
draws <- replicate(2, coef(lm(mpg ~ wt, d[sample(32, replace = TRUE), ]))[[2]]) # bootstrap
sd(draws) # random
later <- lm(mpg ~ hp, d) # later
sigma(later) # deterministic
elapsed <- system.time(timed <- 2 + 3)
timed # timed
d$fold <- sample(32)
full <- lm(mpg ~ qsec, d)
sigma(full) # unused-random-column
summary(fit) # recognised
confint(fit) # recognised-matrix
invisible(lapply(list(fit), print)) # recognised-lapply
text <- capture.output(summary(fit)) # recognised-captured
write.csv(means, "means.csv") # csv
saveRDS(fit, "fit.rds") # rds
sink("log.txt")
sigma(fit) # sink
sink()
cat("new 2\n", file = "appended.txt", append = TRUE) # append
source("helper.R") # source
for (i in 1:6) cat(strrep("1234567\n", 2^17)) # large
cat("end 1\n") # end
"""

NOTEBOOK = """```{r, include=FALSE}
print(1)
```
```{r, results='hide'}
print(2)
```
```{r}
#| output: false
3
```
```{r}
4
head(mtcars)
```
The mean is `r 2 + 3`.
"""


def capture_analysis(directory, name, code):
    (directory / name).write_text(code)
    with contextlib.chdir(directory):
        analysis = build_analysis(directory / name, start_script(name).wait_for_result())
    assert analysis.metadata.failure is None
    assert not analysis.metadata.unchecked
    return analysis


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    (directory / "appended.txt").write_text("old 1\n")
    (directory / "helper.R").write_text("noise <- runif(1)\nprint(7)\nprint(noise)\n")
    return capture_analysis(directory, "analysis.R", SCRIPT)


def find_line(tag):
    return next(number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith(f"# {tag}"))


def select_outputs(analysis, tag):
    return [output for output in analysis.outputs if str(output.location) == f"analysis.R:{find_line(tag)}"]


@pytest.mark.parametrize(
    ("tag", "text", "significant_digits"),
    [
        pytest.param(*case, id=case[0])
        for case in [
            ("autoprint", "[1] 20.09062\n", 7),
            ("literal", "95% CI -5.344472 \n", 7),
            ("rounded", "[1] 3.2\n", 0),
            ("function", "inner 41 \n", 7),
            ("caller", "[1] 42\n", 7),
            ("loop", "a 1 \na 2 \na 3 \n", 7),
            ("first", "[1] 1\n", 7),
            ("second", "second\n", 0),
            ("message", "own 1\n", 0),
            ("aggregated", "  cyl      mpg\n1   4 26.66364\n2   6 19.74286\n3   8 15.10000\n", 7),
            ("timed", "[1] 5\n", 7),
            ("method", "2 \n", 0),
            ("same-second", "same\n", 0),
            ("local-aggregated", "  am  mpg\n1  0 24.4\n2  1 33.9\n", 7),
            ("end", "end 1\n", 7),
        ]
    ],
)
def test_text_is_attributed_to_its_statement(analysis, tag, text, significant_digits):
    (output,) = select_outputs(analysis, tag)
    assert (output.text, output.significant_digits, output.omission) == (text, significant_digits, "")


@pytest.mark.parametrize(
    "tag",
    [
        *("temporary", "captured", "suppressed", "warning", "head", "raw", "dataset", "summary", "str", "dim"),
        *("local-head", "modified", "timing", "system-time", "step", "progress", "session", "rds"),
    ],
)
def test_non_results_are_omitted(analysis, tag):
    assert select_outputs(analysis, tag) == []


def test_printed_results_replace_their_text(analysis):
    tags = ["recognised", "recognised-matrix", "recognised-lapply"]
    assert [result.location.line for result in analysis.results if result.is_reported] == list(map(find_line, tags))
    assert [select_outputs(analysis, tag) for tag in tags] == [[], [], []]


def test_output_has_its_callers_literals_and_models(analysis):
    assert [location.line for location in select_outputs(analysis, "function")[0].via] == [find_line("caller")]
    (output,) = select_outputs(analysis, "literal")
    assert output.literals == ("95% CI",)
    assert [location.line for location in output.model_locations] == [find_line("fit")]


def test_only_dependents_of_random_draws_are_random(analysis):
    assert [str(output.location) for output in analysis.outputs if output.is_random] == [
        f"analysis.R:{find_line('random')}",
        "helper.R:3",
    ]
    assert {model.location.line for model in analysis.models if model.is_random} == {find_line("bootstrap")}


def test_written_files_are_read(analysis):
    files = {output.file: output for output in analysis.outputs if output.file}
    assert {name: output.location.line for name, output in files.items()} == {
        "means.csv": find_line("csv"),
        "log.txt": find_line("sink"),
        "appended.txt": find_line("append"),
    }
    assert files["means.csv"].table[1].values.tolist() == [4, 6, 8]
    assert files["log.txt"].text == "[1] 3.045882\n"
    assert files["appended.txt"].text == "new 2\n"


def test_text_past_the_limit_is_marked(analysis):
    (output,) = select_outputs(analysis, "large")
    assert (output.omission, len(output.text)) == ("limit", MAX_STATEMENT_BYTES)


def test_notebook_has_only_shown_output(tmp_path):
    outputs = capture_analysis(tmp_path, "report.Rmd", NOTEBOOK).outputs
    assert [(output.location.line, output.text) for output in outputs] == [(12, "[1] 4\n"), (15, "[1] 5\n")]


def test_hooked_generics_keep_use_method_in_their_source(tmp_path, monkeypatch):
    """S7, and so ggplot2, refuses to register a method for a generic in whose body it finds no UseMethod()."""
    monkeypatch.chdir(tmp_path)
    generics = "print, summary, predict, vcov, confint, anova, model.frame, t.test"
    (tmp_path / "a.R").write_text(f"for (f in list({generics})) stopifnot('UseMethod' %in% all.names(body(f)))")
    assert start_script("a.R").wait_for_result().failure is None
