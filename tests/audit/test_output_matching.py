"""What plain R prints is compared with what plain Python prints."""

import contextlib
import io
import subprocess

import numpy as np
import pandas as pd
import pytest

from harness.audit.capture_python import Port
from harness.audit.capture_r import Analysis
from harness.audit.model_matching import ModelMatcher
from harness.audit.script_metadata import ScriptMetadata
from harness.audit.value_checks import check_reported_values
from harness.model.output_record import OutputRecord
from harness.model.source_location import SourceLocation
from harness.rbridge.install import DEFAULT_R, ensure_r

MEANS = "d.groupby('arm').y.mean()"
CELLS = "d.groupby(['arm', 'sex']).y.mean()"
# For each case: R's statements, the right ports, and the wrong ports. A semicolon separates statements.
CASES = {
    "scalar": (
        "cat('Mean:', mean(d$y), '\\n')",
        ["print(d.y.mean())", "print(f'average = {d.y.mean():.1f}')", "print(f'{d.y.mean():.3e}')"],
        ["print(d.y.median())", "print(-d.y.mean())", "print(d.y.mean() * 1.00001)", "print(f'{d.y.mean():.0e}')", ""],
    ),
    "count": (
        "print(sum(d$y > 50))",
        ["print((d.y > 50).sum())", "print('rows above:', (d.y > 50).sum())"],
        ["print((d.y > 50).sum() + 1)", "print(np.arange(100))", "print(pd.Series(np.zeros(50) + 0.5))"],
    ),
    "contradicted": (
        "cat('sd', sd(d$y), '\\n')",
        ["print(d.y.describe())", "print(d.x.describe()); print('SD of y', d.y.std())"],
        ["print(d.y.describe()); print('sd', np.std(d.y))"],
    ),
    "wording-with-digits": (
        "cat(sprintf('Model 1, 95%% CI: %.3f to %.3f\\n', min(d$y), max(d$y)))",
        ["print(f'[{d.y.min():.2f}, {d.y.max():.2f}]')"],
        ["print(f'[{d.y.max():.2f}, {d.y.min():.2f}]')", "print(d.y.min())"],
    ),
    "percent": ("print(mean(d$y > 52))", ["print(f'{(d.y > 52).mean():.1%}')"], ["print(f'{(d.y > 53).mean():.1%}')"]),
    "named-vector": (
        "print(tapply(d$y, d$arm, mean))",
        [f"print({MEANS})", f"print({MEANS}.sort_values())", f"print({MEANS}.to_dict())", f"print({MEANS}.values)"],
        [
            f"print({MEANS}.set_axis(['low', 'high', 'control']))",
            f"print({MEANS}.set_axis(['high', 'low', 'control']).sort_index())",
            f"print({MEANS}.values[::-1])",
            f"print({MEANS}[:2])",
        ],
    ),
    "numeric-names": (
        "print(tapply(d$y, d$dose, mean))",
        ["print(d.groupby('dose').y.mean())", "print(d.groupby('dose').y.mean()[::-1])"],
        ["print(d.groupby('dose').y.mean().set_axis([8, 6, 4]))"],
    ),
    "separate-statements": (
        "cat('men', mean(d$y[d$sex == 'm']), '\\n'); cat('women', mean(d$y[d$sex == 'f']), '\\n')",
        ["print('Women:', d.y[d.sex == 'f'].mean()); print('Men:', d.y[d.sex == 'm'].mean())"],
        ["print('Men:', d.y[d.sex == 'f'].mean()); print('Women:', d.y[d.sex == 'm'].mean())"],
    ),
    "data-frame": (
        "print(aggregate(y ~ arm + sex, d, mean))",
        [f"print({CELLS})", f"print({CELLS}.reset_index())", f"print({CELLS}.unstack())"],
        [
            f"print({CELLS}.unstack().set_axis(['m', 'f'], axis=1))",
            f"print({CELLS}.rename({{'low': 'high', 'high': 'low'}}))",
        ],
    ),
    "numeric-keys": (
        "print(aggregate(cbind(x, y) ~ dose, d, mean))",
        ["print(d.groupby('dose')[['y', 'x']].mean())", "print(d.groupby('dose')[['x', 'y']].mean().T)"],
        [
            "print(d.groupby('dose')[['y', 'x']].mean().set_axis(['x', 'y'], axis=1))",
            "print(d.groupby('dose')[['x', 'y']].mean().set_axis([8, 6, 4]))",
        ],
    ),
    "loop": (
        "for (k in c(4, 6, 8)) cat('dose', k, ': mean', mean(d$y[d$dose == k]), 'sd', sd(d$y[d$dose == k]), '\\n')",
        ["print(d.groupby('dose').y.agg(['std', 'mean']))"],
        ["print(d.groupby('dose').y.agg(['std', 'mean']).set_axis(['mean', 'std'], axis=1))"],
    ),
    "one-way-table": (
        "print(table(d$dose))",
        ["print(d.dose.value_counts())"],
        ["print(d.dose.value_counts().sort_index().set_axis([8, 4, 6]))"],
    ),
    "two-way-table": (
        "print(table(arm = d$arm, dose = d$dose))",
        ["print(pd.crosstab(d.arm, d.dose))", "print(pd.crosstab(d.dose, d.arm))"],
        [
            "print(pd.crosstab(d.arm, d.dose).set_axis([8, 6, 4], axis=1))",
            "print(pd.crosstab(d.arm, d.dose[::-1].values))",
        ],
    ),
    "correlation-matrix": (
        "print(round(cor(d[c('x', 'y', 'dose')]), 3))",
        ["print(d[['dose', 'y', 'x']].corr())", "print(np.corrcoef(d[['x', 'y', 'dose']].T))"],
        ["print(d[['x', 'y', 'dose']].corr('spearman'))", "print(np.corrcoef(d[['y', 'x', 'dose']].T))"],
    ),
    "square-table": (
        "print(table(high = as.integer(d$y > 50), positive = as.integer(d$x > 0.5)))",
        ["print(pd.crosstab((d.y > 50) * 1, (d.x > 0.5) * 1))"],
        ["print(pd.crosstab((d.x > 0.5) * 1, (d.y > 50) * 1, rownames=['high'], colnames=['positive']))"],
    ),
    "abbreviated-labels": (
        "cat('Sensitivity:', mean(d$y), '\\n'); cat('Specificity:', mean(d$x), '\\n')",
        ["print('spec', d.x.mean()); print('sens', d.y.mean())"],
        ["print('sens', d.x.mean()); print('spec', d.y.mean())"],
    ),
    "found-only-among-extras": (
        "print(max(d$y))",
        ["print(d.describe())", "print(d.describe()); print('largest', d.y.max())"],
        ["print(d.describe()); print('largest', d.x.max())"],
    ),
    "further-elements": (
        "print(which(d$y > 55))",
        ["print(np.flatnonzero(d.y > 55) + 1)"],
        ["print(np.flatnonzero(d.y > 53) + 1)", "print(np.append(np.flatnonzero(d.y > 55) + 1, 61))"],
    ),
    "further-rows": (
        "print(data.frame(id = 1:60, y = d$y)[d$x > 1, ])",
        ["print(d.assign(id=d.index + 1).loc[d.x > 1, ['id', 'y']])"],
        ["print(d.assign(id=d.index + 1)[['id', 'y']])"],
    ),
    "loop-off-by-one": (
        "for (i in 1:3) cat('Dose', i, 'has', sum(d$dose == 2 + 2 * i), 'rows\\n')",
        ["[print('Dose', i, 'has', (d.dose == 2 + 2 * i).sum(), 'rows') for i in range(1, 4)]"],
        ["[print('Dose', i, 'has', (d.dose == 2 * i).sum(), 'rows') for i in range(1, 5)]"],
    ),
    "count-in-other-output": (
        "cat(sum(d$y > 50), 'of', nrow(d), 'responded\\n')",
        ["print((d.y > 50).value_counts()); print((d.y > 50).sum(), 'of', len(d), 'responded')"],
        ["print((d.y > 50).value_counts()); print((d.y < 50).sum(), 'of', len(d), 'responded')"],
    ),
    "one-column-of-counts": (
        "print(data.frame(n = c(20L, 16L, 24L), row.names = c('a', 'b', 'c')))",
        ["print(pd.Series(dict(a=20, b=16, c=24)))"],
        ["print(pd.Series(dict(a=21, b=16, c=24)))"],
    ),
    "count-under-indented-heading": (
        "cat('      Sample\\n', nrow(d), ' rows\\n', sep = '')",
        ["print(len(d), 'rows')"],
        ["print(len(d) - 1, 'rows')"],
    ),
    "leading-percent-sign": ("cat('% kept:', nrow(d), '\\n')", ["print(len(d))"], ["print(len(d) - 1)"]),
    "percent-predicted": ("cat(nrow(d), '% predicted\\n')", ["print('60% right')"], ["print('61% right')"]),
    "beside-a-formula": (
        "cat('Model 1: y ~ 0 + x gives', mean(d$y), '\\n')",
        ["print(d.y.mean())"],
        ["print(d.x.mean())"],
    ),
    "confusion-matrix": (
        "print(table(high = as.integer(d$y > 50), positive = as.integer(d$x > 0.5)))",
        ["print(pd.crosstab(d.y > 50, d.x > 0.5).values)"],
        ["print(pd.crosstab(d.y > 50, d.x > 0.5).values.T)"],
    ),
    "padded-exponent": ("cat('p', sub('-0', '- ', 5.78e-7), '\\n')", ["print('p', 5.781e-7)"], ["print('p', 5.78)"]),
    "excerpt": (
        "cat(sprintf('%.3f\\n', d$y[1:5]), '# i 55 more rows\\n', sep = '')",
        ["print(d.y)"],
        ["print(d.y[1:])"],
    ),
    "quantiles": (
        "print(quantile(d$y))",
        ["print(d.y.quantile([0, 0.25, 0.5, 0.75, 1]))", "print(d.y.describe())"],
        ["print(d.y.quantile([0, 0.25, 0.5, 0.75, 1], 'lower'))"],
    ),
    "wrapped-vector": (
        "print(as.integer(d$y > 50))",
        ["print((d.y > 50).astype(int).values)", "print((d.y > 50).astype(int).tolist())"],
        ["print(np.sort((d.y > 50).astype(int).values))", "print((d.y > 50).astype(int).values[::-1])"],
    ),
    "row-names": (
        "print(setNames(d$y, 1:60)[c(3, 4, 9)])",
        ["print(d.y[[2, 3, 8]])", "print(d.y[[2, 3, 8]].values)"],
        ["print(d.y[[3, 2, 8]].values)"],
    ),
    "joined-level-names": (
        "print(exp(coef(lm(log(y) ~ 0 + arm, d))))",
        ["print(np.exp(np.log(d.y).groupby(d.arm).mean()).rename('C(arm)[{}]'.format)[::-1])"],
        ["print(np.exp(np.log(d.y).groupby(d.arm).mean()).set_axis(['arm[low]', 'arm[high]', 'arm[control]']))"],
    ),
    "p-value-bound": (
        "cat('p:', format.pval(1e-30), '\\n')",
        ["print('p-value', 1e-30)", "print('p = 0.000')"],
        ["print('p-value', 1e-3)"],
    ),
    "tiny-p-value": ("cat('p:', 1e-30, '\\n')", ["print('p', 1e-30)"], ["print('p', 1e-20)"]),
}
PORTS = [
    pytest.param(name, port, is_right, id=f"{name}-{'right' if is_right else 'wrong'}-{index}")
    for name, (_, *variants) in CASES.items()
    for is_right, ports in zip((True, False), variants, strict=True)
    for index, port in enumerate(ports)
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    columns = {"arm": ["control", "low", "high"], "sex": ["f", "m"], "dose": [4, 6, 8]}
    frame = pd.DataFrame({name: rng.choice(levels, 60) for name, levels in columns.items()})
    return frame.assign(x=rng.normal(size=60), y=rng.normal(51, 4, size=60))


@pytest.fixture(scope="module")
def r_texts(table, tmp_path_factory):
    """Return, for each case, what each of its statements prints in plain R."""
    directory = tmp_path_factory.mktemp("outputs")
    table.to_csv(directory / "d.csv", index=False)
    cases = [code.replace("; ", "; cat('\\v'); ") for code, _, _ in CASES.values()]
    (directory / "a.R").write_text("d <- read.csv('d.csv')\n" + "\ncat('\\f')\n".join(cases))
    command = [ensure_r(DEFAULT_R) / "bin" / "Rscript", "a.R"]
    stdout = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout
    return {name: text.split("\v") for name, text in zip(CASES, stdout.split("\f"), strict=True)}


def capture_python_text(statement, table):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        exec(statement, {"d": table, "np": np, "pd": pd})
    return stream.getvalue()


def build_records(texts, file, **fields):
    return tuple(OutputRecord(SourceLocation(file, line), text=text, **fields) for line, text in enumerate(texts, 1))


@pytest.mark.parametrize(("name", "port_code", "is_right"), PORTS)
def test_only_a_right_port_matches(table, r_texts, name, port_code, is_right):
    metadata = ScriptMetadata("a.R", {}, {}, (), None)
    literals = tuple(CASES[name][0].replace("\\n", "\n").split("'")[1::2])
    analysis = Analysis(metadata, [], outputs=build_records(r_texts[name], "a.R", literals=literals))
    port_texts = [capture_python_text(statement, table) for statement in port_code.split("; ")]
    port = Port(metadata, [], outputs=build_records(port_texts, "port.py"))
    checks = check_reported_values(analysis, port, ModelMatcher([], []))
    assert len(checks) == len(r_texts[name])
    assert all(check.status == "match" for check in checks) == is_right, "\n".join([*r_texts[name], *port_texts])
