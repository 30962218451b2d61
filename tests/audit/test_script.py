"""Capturing the models of an R script. A line's comment lists the models that are expected at that line."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from harness.audit.fit_collection import MIN_RUNS
from harness.audit.r_process import start_script
from harness.common.errors import InputError, RUnavailableError
from harness.model.source_location import SourceLocation
from harness.rbridge.install import DEFAULT_R, ensure_r


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture_script(code, name="a.R", **options):
    Path(name).write_text(code)
    return start_script(name, **options).wait_for_result()


def run_rscript(*arguments):
    subprocess.run([ensure_r(DEFAULT_R) / "bin" / "Rscript", *arguments], check=True, capture_output=True)


def decode_doubles(content):
    return list(memoryview(content).cast("d"))


def assert_calls_match_markers(run, code):
    """`#: lm lm` marks two fits, and `#! nls` a model that is not checked."""
    assert run.failure is None
    fit_calls = [(fit.call.location.line, fit.call.function) for fit in run.fits]
    unchecked_calls = [(call.location.line, call.function) for call in run.unchecked]
    for mark, actual in ((":", fit_calls), ("!", unchecked_calls)):
        lines = enumerate(code.split("\n"), 1)
        expected = [(line, name) for line, text in lines for name in text.partition(f"#{mark}")[2].split()]
        assert Counter(actual) == Counter(expected)


CALL_FORMS = """
a <- lm(mpg ~ wt, mtcars); b <- stats::lm(mpg ~ hp, mtcars)  #: lm lm
main <- function() {
  d <- mtcars
  one <- lm(mpg ~ wt, d)  #: lm
  d <- d[1:20, ]
  print(summary(lm(mpg ~ wt, d)))  #: lm
  suppressWarnings({
    two <- lm(mpg ~ wt, d)  #: lm
  })
}
if (sys.nframe() == 0) main()
short <- function(f, fit = lm(mpg ~ 1, mtcars))  #: lm
  anova(fit, lm(f, mtcars))  #: lm
short(mpg ~ wt)
anova(
  lm(mpg ~ poly(wt, 1), mtcars),  #: lm
  lm(mpg ~ poly(wt, 2), mtcars),  #: lm
  update(a, . ~ . + hp)  #: lm
)
for (i in 1:3) {
  if (i == 2)
    lm(mpg ~ wt, mtcars)  #: lm
  else {
    lm(mpg ~ wt, mtcars)  #: lm lm
  }
}
fits <- lapply(c(mpg ~ wt, mpg ~ hp), lm, data = mtcars)  #: lm lm
fits <- Map(function(f, d)
  lm(f, d), c(mpg ~ wt), list(mtcars))  #: lm
do.call("lm", list(mpg ~ wt, mtcars)); do.call(aov, list(mpg ~ wt, mtcars))  #: lm aov
by(mtcars, mtcars$am, function(d) lm(mpg ~ wt, d))  #: lm lm
mtcars |>
  subset(am == 1) |>
  lm(mpg ~ wt, data = _) |>  #: lm
  summary()
with(mtcars,
  lm(mpg ~ wt))  #: lm
attach(cars); lm(dist ~ speed); detach(cars)  #: lm
local({
  eval(bquote(lm(mpg ~ .(as.name("wt")), mtcars)))  #: lm
})
eval(parse(text = "lm(mpg ~ wt, mtcars)"))  #: lm
other_name <- lm; other_name(mpg ~ wt, mtcars)  #: lm
lm(resid(  #: lm
  lm(mpg ~ wt, mtcars)  #: lm
) ~ hp, mtcars) -> nested
manova(cbind(mpg, hp) ~ wt, mtcars)  #: aov aov
lm(mpg ~ wt, mtcars, method = "model.frame"); try(lm(absent ~ wt, mtcars))
tryCatch(stop("caught"), error = function(e) message(e))
parallel::mclapply(1:2, function(i) lm(mpg ~ wt, mtcars), mc.cores = 2)  #: lm lm
step(  #: step
  lm(formula = mpg ~ wt + qsec + drat + gear, data = mtcars))  #: lm
aov(yield ~ N + Error(block), npk)  #! aov
nls(mpg ~ a + b / wt, mtcars, list(a = 1, b = 10))  #! nls
glm(am ~ wt, binomial, mtcars)  #: glm
lm.fit(cbind(1, mtcars$wt), mtcars$mpg)  #! lm.fit
hidden <- function() { princomp(~ mpg + wt, mtcars); t.test(mpg ~ am, mtcars); 0 }  #! princomp
hidden()
unknown <- StructTS(Nile, "level")  #! StructTS
density(cars$speed); hclust(dist(cars)); summary(a); t.test(cars$speed); copy <- unknown
system("Rscript --version")  #! system
rm(list = ls(all.names = TRUE)); closeAllConnections(); setwd(tempdir()); options(warn = 2); sink("out")
lm <- function(...) "user-defined"; summary <- summary.lm <- model.matrix <- c <- file <- function(...) stop("masked")
lm(mpg ~ wt, mtcars)
stats::lm(mpg ~ wt, mtcars)  #: lm
"""


def test_each_call_form_is_captured_with_its_line():
    run = capture_script(CALL_FORMS)
    assert_calls_match_markers(run, CALL_FORMS)
    assert (run.r_version, run.packages, run.files) == (DEFAULT_R, {}, ("a.R",))
    assert [entry.function for entry in run.inside_packages] == ["step"]
    assert {entry.function: entry.cause for entry in run.unchecked}["aov"] == "strata"
    updated = next(fit for fit in run.fits if fit.call.text.startswith("update"))
    assert (updated.call.text, updated.formula) == ("update(a, . ~ . + hp)", "mpg ~ wt + hp")


def test_package_is_installed_on_demand_and_its_internal_fits_are_excluded():
    code = """
    for (package in "boot") library(package, character.only = TRUE)
    install.packages("boot")
    slope <- function(d, rows) coef(lm(dist ~ speed, d[rows, ]))[2]  #: lm lm lm
    boot(cars, slope, R = 2)
    fit <- suppressWarnings(stats::lm(dist ~ speed, cars))  #: lm
    cv.glm(cars, glm(dist ~ speed, data = cars), K = 2)  #: glm
    """
    run = capture_script(code)
    assert_calls_match_markers(run, code)
    assert list(run.packages) == ["boot"]
    assert [(entry.function, entry.count) for entry in run.inside_packages] == [("cv.glm", 2)]


def test_script_output_equals_that_of_plain_rscript(monkeypatch, capfd):
    monkeypatch.setenv("GREETING", "hello")
    Path(".Rprofile").write_text("options(contrasts = c('contr.sum', 'contr.poly'))\n")
    code = """
    sink("printed")
    set.seed(1)
    fit <- lm(rnorm(20) ~ factor(cyl), mtcars[sample(32, 20), ], model = FALSE, qr = FALSE)
    fit; names(fit); runif(1); invisible(1); .Last.value
    lm(dist ~ speed, cars); aov(dist ~ speed, cars); withVisible(library(stats))$visible
    do.call(lm, list(dist ~ speed, cars))$coefficients
    tryCatch(lm(absent ~ 1), error = identity)
    f <- function() { on.exit(print("left")); sys.calls() }; length(f())
    commandArgs(); interactive(); ls(all.names = TRUE); search(); compiler::enableJIT(-1); geterrmessage()
    Sys.getenv(c("GREETING", "TMPDIR", "R_PROFILE", "R2CHECK_CAPTURE_DIRECTORY"))
    sink(); print("to stdout"); message("to stderr"); plot(cars); dev.new()
    """
    run = capture_script(code)
    assert (run.failure, run.unchecked, len(run.fits), capfd.readouterr()) == (None, (), 4, ("", ""))
    assert {path.name for path in Path().iterdir()} == {".Rprofile", "a.R", "printed"}
    captured = Path("printed").read_text()
    run_rscript("a.R")
    assert captured == Path("printed").read_text()
    assert "factor(cyl)1" in captured


def test_aov_mlm_and_stripped_fits_have_the_values_of_a_default_lm():
    run = capture_script("""
    d <- transform(mtcars, g = letters[cyl], hp = replace(hp, 3, NA))
    lm(mpg ~ hp + g + offset(drat), d, weights = wt)
    aov(mpg ~ hp + g + offset(drat), d, weights = wt)
    lm(mpg ~ hp + g + offset(drat), d, weights = wt, model = FALSE, qr = FALSE, na.action = na.exclude)
    lm(cbind(mpg, log(qsec)) ~ hp + g + offset(drat), d, weights = wt)
    lm(log(qsec) ~ hp + g + offset(drat), d, weights = wt)
    """)
    default_fit, by_aov, stripped_fit, first, second, second_alone = run.fits
    assert (
        default_fit.values
        == by_aov.values
        == stripped_fit.values
        == first.values
        != second.values
        == second_alone.values
    )
    assert [fit.response for fit in run.fits] == [None, None, None, "mpg", "log(qsec)", None]
    assert [fit.warnings for fit in run.fits] == [()] * 6


def test_values_use_the_contrasts_option_of_the_script():
    run = capture_script("""
    options(contrasts = c("contr.helmert", "contr.poly"))
    fit <- lm(breaks ~ tension, warpbreaks)
    writeBin(as.double(model.matrix(fit)), "matrix"); writeBin(summary(fit)$r.squared, "r2")
    options(warn = 2)
    lm(I(2 * speed) ~ speed, cars)
    """)
    values = run.fits[0].values
    assert Path("matrix").read_bytes() in values.values()
    assert Path("r2").read_bytes() in b"".join(value for value in values.values() if isinstance(value, bytes))
    assert ["(Intercept)", "tension1", "tension2"] in values.values()
    assert "perfect fit" in run.fits[1].warnings[0]


def test_fitted_rows_are_indexed_in_the_data_frame():
    run = capture_script("""
    d <- data.frame(y = c(1, 4, NA, 3, 9, 7), x = 1:6, remark = c(NA, "a", "b", NA, "c", "d"), row.codes = letters[1:6])
    lm(y ~ x, d)
    lm(y ~ x, d, subset = c(6, 1, 1, 5))
    lm(dist ~ speed, cars[c(40, 7, 7, 22), ])
    lm(cars$dist ~ cars$speed, d)
    """)
    all_rows, subset, resampled, unrelated = (fit.data for fit in run.fits)
    assert (all_rows.row_count, decode_doubles(all_rows.rows)) == (6, [0, 1, 3, 4, 5])
    assert {name: decode_doubles(rows) for name, rows in all_rows.missing.items()} == {"y": [2], "remark": [0, 3]}
    assert (decode_doubles(subset.rows), decode_doubles(resampled.rows), unrelated) == (
        [5, 0, 0, 4],
        [0, 1, 2, 3],
        None,
    )


def test_runs_beyond_the_limit_are_only_counted():
    run = capture_script("""fit <- function(d) lm(dist ~ speed, d)
    for (i in 1:300) fit(cars[sample(50, replace = TRUE), ])
    fit(cars)
    for (i in 1:20) lm(dist ~ speed, cars[-i, ])
    """)
    simulated = [(SourceLocation("a.R", 2),)] * MIN_RUNS
    assert [fit.call.via for fit in run.fits] == [*simulated, (SourceLocation("a.R", 3),), *[()] * 20]
    assert (run.fits[MIN_RUNS].call.run_number, run.fits[0].call.run_count, run.fits[-1].call.run_count) == (
        301,
        301,
        20,
    )
    assert [(entry.cause, entry.count) for entry in run.unchecked] == [("repeated", 300 - MIN_RUNS)]


def test_fit_in_sourced_file_has_its_location_and_call_stack():
    Path("lib").mkdir()
    Path("lib/models.R").write_text("\n\nlm(dist ~ 1, cars)\nfit <- function() {\n  lm(dist ~ speed, cars)\n}\n")
    run = capture_script("source('lib/models.R', chdir = TRUE, keep.source = FALSE)\nsetwd('lib')\nfit()")
    locations = [[str(location) for location in (fit.call.location, *fit.call.via)] for fit in run.fits]
    assert locations == [["lib/models.R:3", "a.R:1"], ["lib/models.R:5", "a.R:3"]]
    assert run.files == ("a.R", "lib/models.R")


@pytest.mark.parametrize(
    ("ending", "line", "cause", "reason_pattern"),
    [
        ("f <- function() {\n  stop('no\\ndata')\n}\nf()", 3, "error", "no data"),
        ("options(warn = 2)\nas.integer('x')", 3, "error", "NAs introduced"),
        ("x <- 1\n\n\ny <- (1 2)", 5, "error", "unexpected numeric"),
        ("f <- function() {\n  1\n  1 1\n}", 4, "error", "unexpected numeric"),
        ("stop('first')\n1 1", 2, "error", "first"),
        ("f <- function() f()\nf()", 3, "error", "(too deeply|stack)"),
        ("if (TRUE) {\n  quit()\n}", 3, "quit", "status 0"),
        ("q(status = 3)", 2, "quit", "status 3"),
        ("tools::pskill(Sys.getpid(), 9)", 2, "crash", "signal 9"),
        ("f <- function() {\n  Sys.sleep(100)\n}\nf()", 3, "timeout", "after 3 s"),
        ("repeat tryCatch(Sys.sleep(100), interrupt = identity)", 2, "timeout", "after 3 s"),
    ],
    ids=[
        "stop",
        "warning-as-error",
        "syntax-error",
        "syntax-error-in-function",
        "error-before-syntax-error",
        "stack-overflow",
        "early-quit",
        "quit-with-status",
        "killed",
        "timeout",
        "timeout-with-interrupt-handler",
    ],
)
def test_failure_is_classified_and_earlier_fits_are_kept(ending, line, cause, reason_pattern):
    run = capture_script(
        f"lm(dist ~ speed, cars)\n{ending}\nlm(dist ~ 1, cars)\n", timeout=3 if cause == "timeout" else 60
    )
    assert [fit.formula for fit in run.fits] == ["dist ~ speed"]
    assert (run.failure.location, run.failure.cause) == (SourceLocation("a.R", line), cause)
    assert re.search(reason_pattern, run.failure.reason)


def test_final_quit_and_inline_data_are_not_failures():
    code = """d <- read.table(stdin(), nrows = 3)
    1 2
    2 5
    3 4
    lm(V2 ~ V1, d)  #: lm
    quit(save = "no")"""
    assert_calls_match_markers(capture_script(code), code)


def test_non_fatal_error_is_reported_as_skipped_code():
    run = capture_script("options(error = expression(NULL))\nlm(absent ~ 1)\nlm(dist ~ 1, cars)")
    assert [(entry.location.line, entry.cause) for entry in run.unchecked] == [(2, "skipped")]
    assert (run.failure, run.fits[0].call.location.line) == (None, 3)


@pytest.mark.parametrize(
    ("code", "is_known_cause"),
    [("library(r2checkAbsent)", True), ("require(r2checkAbsent); its_function()", False)],
    ids=["library", "require"],
)
def test_failure_names_the_package_that_cannot_be_installed(tmp_path, monkeypatch, code, is_known_cause):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / f"r-{DEFAULT_R}").symlink_to(ensure_r(DEFAULT_R))
    monkeypatch.setenv("R2CHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("R2CHECK_CHANNEL", (tmp_path / "no-channel").as_uri())
    run = capture_script(f"lm(dist ~ 1, cars)\n{code}")
    assert (len(run.fits), run.failure.location.line, run.failure.packages) == (1, 2, ("r2checkAbsent",))
    assert "r2checkAbsent" in (run.failure.reason if is_known_cause else run.failure.hint)
    assert "--r system" in run.failure.hint


def test_only_system_r_uses_the_user_libraries(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("R_HOME", str(ensure_r(DEFAULT_R) / "lib" / "R"))
    monkeypatch.setenv("R_LIBS", str(tmp_path))
    code = "if (getwd() %in% .libPaths()) lm(dist ~ 1, cars)"
    assert capture_script(code).fits == ()
    run = capture_script(f"{code}\nlibrary(r2checkAbsent)", r="system")
    assert (len(run.fits), run.failure.packages, capfd.readouterr().err) == (1, (), "")
    monkeypatch.setenv("R_HOME", str(tmp_path))
    with pytest.raises(RUnavailableError, match="no Rscript"):
        capture_script(code, r="system")


@pytest.mark.parametrize("parent_is_killed", [True, False], ids=["parent-killed", "normal-end"])
def test_child_processes_and_temporary_files_are_removed(tmp_path, parent_is_killed):
    ensure_r(DEFAULT_R)
    (temporary_directory := tmp_path / "tmp").mkdir()
    Path("a.R").write_text("system('sleep 100', wait = FALSE); file.create('busy'); while (file.exists('busy')) {}")
    code = "from harness.audit.r_process import start_script; start_script('a.R').wait_for_result()"

    def wait_until(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def list_script_processes():
        processes = psutil.process_iter(["cwd", "name"])
        return [p.info["name"] for p in processes if p.info["cwd"] == str(tmp_path) and p.pid != os.getpid()]

    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(temporary_directory)}
    ) as parent:
        wait_until(lambda: Path("busy").exists() and "sleep" in list_script_processes())
        parent.kill() if parent_is_killed else Path("busy").unlink()
    wait_until(lambda: not list_script_processes() and not any(temporary_directory.iterdir()))


MARKDOWN = """---
title: "`r 1 + 1`"
---
```{r first-chunk, fig.cap = "A, {b}"}
d <- read.csv("d.csv")
lm(y ~ x, d)  #: lm
```
```{r, eval=FALSE}
library(r2checkAbsent); not R at all
```
```{r}
#| eval: false
lm(y ~ 1, d)
```
```{r later, eval = nrow(d) > 99}
lm(y ~ 0 + x, d)
```
```{python}
lm(y ~ 1, d)
```
```r
lm(y ~ 1, d)
```
The slope is `r coef(lm(y ~ x, d))[2]`.  #: lm

1. In a list:
    ```{r eval = -1, error = TRUE}
    lm(y ~ 1, d)
    stop("shown in the document")
    f <- function() {
      aov(y ~ x, d)  #: aov
    }
    ```
```{r}
```
```{r}
<<later>>
f()
```
"""


@pytest.mark.parametrize("name", ["a.Rmd", "a.qmd"])
def test_markdown_chunks_follow_knitr_options_and_working_directory(name):
    Path("report").mkdir()
    Path("report/d.csv").write_text("x,y\n1,2\n2,5\n3,4\n")
    run = capture_script(MARKDOWN, f"report/{name}")
    assert_calls_match_markers(run, MARKDOWN.replace("\n<<later>>", "\n#: lm"))
    assert {fit.call.location.file for fit in run.fits} == set(run.files) == {f"report/{name}"}


def test_front_matter_eval_default_and_chunk_syntax_error():
    front_matter = "---\nexecute:\n  eval: false\n---\n"
    run = capture_script(front_matter + "```{r}\nlm(dist ~ 1, cars)\n```\n```{r}\n#| eval: true\n\n1 1\n```\n", "a.qmd")
    assert (run.fits, run.failure.location) == ((), SourceLocation("a.qmd", 11))
    assert run.failure.reason == "unexpected numeric constant"


@pytest.mark.parametrize("name", ["a.R", "a.Rmd", "a.rds"])
def test_an_error_before_the_first_statement_is_reported(name):
    Path(".Rprofile").write_text("stop('in the profile')\n")
    failure = capture_script("", name).failure
    assert (failure.location, failure.reason) == (SourceLocation(name), "in the profile")


def test_jupyter_locations_have_cell_and_line():
    cells = [("markdown", "lm(dist ~ 1, cars)"), ("code", ["x <- 1\n", "lm(dist ~ speed, cars)"]), ("code", "stop(x)")]
    notebook = {"cells": [{"cell_type": kind, "source": source} for kind, source in cells]}
    run = capture_script(json.dumps(notebook), "a.ipynb")
    assert ([str(fit.call.location) for fit in run.fits], run.failure.location) == (
        ["a.ipynb:cell 2:2"],
        SourceLocation("a.ipynb", 1, 3),
    )
    with pytest.raises(InputError, match="in python"):
        capture_script(json.dumps(notebook | {"metadata": {"kernelspec": {"language": "python"}}}), "a.ipynb")
    with pytest.raises(InputError, match="not a Jupyter notebook"):
        capture_script("[]", "a.ipynb")


def test_saved_models_are_found_inside_lists():
    Path("save.R").write_text("""
    Sys.setlocale("LC_COLLATE", "C")
    d <- transform(cars, g = c("a", "B"))
    fit <- lm(dist ~ speed + g, d)
    writeBin(as.double(model.matrix(fit)), "matrix")
    by <- list(aov(dist ~ speed, d), "no frame" = lm(dist ~ 1, d, model = FALSE))
    more <- list(1, by = by, curve = loess(dist ~ speed, d))
    saveRDS(fit, "one.rds"); save(d, fit, more, file = "all.RData")
    """)
    run_rscript("save.R")
    (saved_fit,) = start_script("one.rds").wait_for_result().fits
    assert (saved_fit.call.location, saved_fit.call.text) == (SourceLocation("one.rds"), "one")
    assert Path("matrix").read_bytes() in saved_fit.values.values()
    run = start_script("all.RData").wait_for_result()
    assert [(fit.call.text, fit.call.function) for fit in run.fits] == [("fit", "lm"), ("more$by[[1]]", "aov")]
    assert [(entry.call, entry.cause) for entry in run.unchecked] == [
        ("more$by[[2]]", "failed"),
        ("more$curve", "kind"),
    ]
    assert capture_script("not a model", "bad.rds").failure.cause == "error"


def test_missing_script_raises_input_error():
    with pytest.raises(InputError, match=r"absent\.R"):
        start_script("absent.R")


def test_starting_a_script_imports_no_numpy():
    code = "import sys, harness.audit.r_process; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
