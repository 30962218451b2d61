"""Capturing the results of a Python script. The expected values come from running the same script without an audit."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from harness.audit.capture_python import PortScript

SETUP = """
import pathlib, pickle, sys, warnings
import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from scipy import stats
from sklearn import linear_model, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats import contingency_tables, diagnostic, proportion, sandwich_covariance, stattools, weightstats
np.random.seed(1)
d = pd.DataFrame(np.random.normal(size=(40, 3)), columns=["y", "x", "z"])
d = d.assign(g=list("abcde") * 8, b=np.random.binomial(1, 0.5, 40), k=np.arange(40) % 8)
X, table = d[["x", "z"]], [[12, 5], [7, 16]]
small, ols = smf.ols("y ~ x", d).fit(), smf.ols("y ~ x + z", d).fit()
crossed = smf.ols("y ~ x * g", d).fit()
clustered = smf.ols("y ~ z", d).fit(cov_type="cluster", cov_kwds={"groups": d.k})
glm, logit = smf.glm("b ~ x", d, family=sm.families.Binomial()).fit(), smf.logit("b ~ z", d).fit(disp=0)
constrained = smf.glm("b ~ x + z", d, family=sm.families.Binomial()).fit_constrained("z = 0.5")
linear, logistic = linear_model.LinearRegression().fit(X, d.y), linear_model.LogisticRegression().fit(X, d.b)
pipeline = make_pipeline(StandardScaler(), linear_model.Ridge()).fit(X, d.y)
scaled = TransformedTargetRegressor(linear_model.Ridge(3), transformer=StandardScaler()).fit(X, d.y)
search = GridSearchCV(linear_model.Ridge(), {"alpha": [5, 7]}, cv=2).fit(X, d.y)
fitted = linear.predict(X)
values = {}
"""
# By ID: a call, the statistic of its last record, the same value as an expression of the call's result `r`, and the
# record's expected settings.
CASES = {
    "conf_int": ("ols.conf_int(0.1)", "conf_low", "r[0]", "level=0.9 method=wald covariance=classical"),
    "conf_int-glm": ("glm.conf_int()", "conf_high", "r[1]", "level=0.95"),
    "conf_int-cluster": ("clustered.conf_int()", "conf_high", "r[1]", "covariance=cluster"),
    "summary": ("ols.summary(alpha=0.1)", "conf_low", "ols.conf_int(0.1)[0]", "level=0.9"),
    "predict": ("ols.predict(d[:3])", "fit", "r", "scale=response"),
    "predict-link": ("glm.predict(d, which='linear')", "fit", "r", "scale=link"),
    "predict-logit": ("logit.predict(d)", "fit", "r", "scale=response"),
    "predict-constrained": ("constrained.predict(d)", "fit", "r", "scale=response"),
    "get_prediction": ("ols.get_prediction(d)", "pred_low", "r.conf_int(obs=True)[:, 0]", "level=0.95"),
    "get_prediction-glm": ("glm.get_prediction(d)", "std_errors", "r.se_mean", "scale=response"),
    "get_prediction-link": ("logit.get_prediction(d, which='linear')", "fit", "r.predicted", "scale=link"),
    "summary_frame": ("ols.get_prediction(d).summary_frame(alpha=0.2)", "conf_low", "r.mean_ci_lower", "level=0.8"),
    "prediction-conf_int": ("ols.get_prediction(d).conf_int(True, 0.1)", "pred_high", "r[:, 1]", "level=0.9"),
    "cov_params": ("clustered.cov_params()", "vcov.1", "r.z", "covariance=cluster"),
    "HC3_se": ("ols.HC3_se", "std_errors", "r", "covariance=HC3"),
    "cov_HC1": ("ols.cov_HC1", "vcov.0", "r[:, 0]", "covariance=HC1"),
    "cov_hc2": ("sandwich_covariance.cov_hc2(ols._results)", "vcov.0", "r[:, 0]", "covariance=HC2"),
    "cov_hac": ("sandwich_covariance.cov_hac(ols, 2)", "vcov.2", "r[:, 2]", "covariance=newey-west lag=2"),
    "cov_cluster": ("sandwich_covariance.cov_cluster(ols, d.k)", "vcov.0", "r[:, 0]", "covariance=cluster"),
    "two-way": ("sandwich_covariance.cov_cluster_2groups(ols, d.k, d.b)", "vcov.0", "r[0][:, 0]", ""),
    "anova": ("sm.stats.anova_lm(ols)", "f", "r.F", "type=1 test=F"),
    "anova-3": ("sm.stats.anova_lm(crossed, typ=3)", "sum_sq", "r.sum_sq", "type=3 contrasts=treatment"),
    "anova-robust": ("sm.stats.anova_lm(ols, typ='II', robust='hc3')", "f", "r.F", "type=2 covariance=HC3"),
    "anova-nested": ("sm.stats.anova_lm(small, ols)", "sum_sq", "r.ss_diff[1]", "test=nested-f"),
    "wald_test_terms": ("glm.wald_test_terms(scalar=True)", "chisq", "r.table.statistic", "test=Wald"),
    "f_test": ("ols.f_test('x = z')", "statistic", "r.fvalue", "test=nested-f"),
    "wald_test": ("glm.wald_test('x = 0', scalar=True)", "df", "1", "test=wald-chisq"),
    "t_test": ("ols.t_test('x = 1')", "statistic", "r.tvalue", "test=t_test"),
    "t_test-coefficients": ("ols.t_test(np.eye(3))", "std_errors", "ols.bse", "distribution=t"),
    "compare_f_test": ("ols.compare_f_test(small)", "p", "r[1]", "test=nested-f"),
    "compare_lr_test": ("ols.compare_lr_test(small)", "statistic", "r[0]", "test=nested-lr"),
    "compare_lm_test": ("ols.compare_lm_test(small._results)", "df", "1", "test=compare_lm_test"),
    "breusch-pagan": ("diagnostic.het_breuschpagan(ols.resid, ols.model.exog)", "p", "r[1]", "test=breusch-pagan"),
    "breusch-godfrey": ("diagnostic.acorr_breusch_godfrey(ols, 2)", "p", "r[3]", "distribution=F lag=2"),
    "durbin-watson": ("stattools.durbin_watson(ols.resid)", "statistic", "r", "test=durbin-watson"),
    "reset": ("diagnostic.linear_reset(ols, use_f=True)", "df2", "35", "test=reset"),
    "weightstats": ("weightstats.ttest_ind(d.x, d.y, 'larger')", "df", "78", "test=pooled-t alternative=greater"),
    "proportion": ("proportion.proportions_ztest(12, 40, 0.5)", "p", "r[1]", "test=proportion null_value=0.5"),
    "mcnemar": ("contingency_tables.mcnemar(table)", "p", "r.pvalue", "test=mcnemar exact=true"),
    "pooled-t": ("stats.ttest_ind(d.x, d.y)", "conf_low", "r.confidence_interval().low", "test=pooled-t level=0.95"),
    "welch-t": ("stats.ttest_ind(d.x, d.y, equal_var=False)", "df", "r.df", "test=welch-t alternative=two-sided"),
    "paired-t": ("stats.ttest_rel(d.x, d.y).confidence_interval(0.9)", "conf_high", "r.high", "level=0.9"),
    "vectorised": ("stats.ttest_1samp(X, 2)", "statistic", "r.statistic[1]", "test=one-sample-t null_value=2"),
    "pearson": ("stats.pearsonr(d.x, d.y)", "estimate", "r[0]", "test=pearson"),
    "spearman": ("stats.spearmanr(d.x, d.y)", "estimate", "r[0]", "test=spearman"),
    "kendall": ("stats.kendalltau(d.x, d.y, method='exact')", "estimate", "r[0]", "test=kendall exact=true"),
    "linregress": ("stats.linregress(d.x, d.y)", "estimate", "r.rvalue", "test=pearson"),
    "contingency": ("stats.chi2_contingency(table)", "statistic", "r[0]", "test=chi-squared correction=true"),
    "chisquare": ("stats.chisquare([3, 9, 4])", "p", "r[1]", "test=chi-squared"),
    "fisher": ("stats.fisher_exact(table)", "estimate", "r[0]", "test=fisher alternative=two-sided"),
    "mann-whitney": ("stats.mannwhitneyu(d.x, d.y)", "statistic", "r[0]", "test=mann-whitney correction=true"),
    "signed-rank": ("stats.wilcoxon(d.x, d.y)", "p", "r[1]", "test=signed-rank correction=false"),
    "kruskal": ("stats.kruskal(d.x, d.y)", "p", "r[1]", "test=kruskal"),
    "shapiro-apply": ("X.apply(stats.shapiro)", "p", "stats.shapiro(d.z)[1]", "test=shapiro"),
    "ks_2samp": ("stats.ks_2samp(d.x, d.y)", "p", "r[1]", "test=ks"),
    "kstest": ("stats.kstest(d.x, 'norm')", "p", "r[1]", "test=ks"),
    "binomial": ("stats.binomtest(3, 20, 0.3)", "conf_low", "r.proportion_ci().low", "test=binomial null_value=0.3"),
    "bartlett": ("stats.bartlett(d.x, d.y)", "p", "r[1]", "test=bartlett"),
    "levene": ("stats.levene(d.x, d.y)", "p", "r[1]", "test=levene center=median"),
    "f_oneway": ("stats.f_oneway(d.x, d.y)", "p", "r[1]", "test=one-way-anova"),
    "friedman": ("stats.friedmanchisquare(d.x, d.y, d.z)", "p", "r[1]", "test=friedman"),
    "sklearn-predict": ("linear.predict(X)", "fit", "r", "scale=response"),
    "sklearn-classes": ("logistic.predict(X)", "fit", "r", "scale=class"),
    "predict_proba": ("logistic.predict_proba(X)", "fit", "r[:, 1]", "scale=response"),
    "pipeline": ("pipeline.predict(X)", "fit", "r", ""),
    "scaled-target": ("scaled.predict(X)", "fit", "r", ""),
    "search": ("search.predict(X)", "fit", "r", ""),
    "r2_score": ("metrics.r2_score(fitted, d.y)", "swapped", "metrics.r2_score(d.y, fitted)", "metric=r2_score"),
    "mse": ("metrics.mean_squared_error(d.y, fitted)", "value", "r", "metric=mean_squared_error"),
    "deviance": ("metrics.mean_poisson_deviance(d.b, fitted + 9)", "value", "r", ""),
    "score": ("linear.score(X, d.y)", "swapped", "metrics.r2_score(fitted, d.y)", "metric=r2_score"),
    "pipeline-score": ("pipeline.score(X, d.y)", "value", "r", "metric=r2_score"),
    "cross_val_score": ("cross_val_score(linear, X, d.y)", "scores", "r", "metric=cross_val_score"),
    "cross_validate": ("cross_validate(linear, X, d.y, scoring=['r2'])", "scores", "r['test_r2']", "scoring=r2"),
}
ENDING = """
ols.summary(), ols.cov_params(column=1), ols.model.predict(ols.params), X.corr("kendall")  # no-result
for _ in range(250): stattools.durbin_watson(d.y)  # loop
def compute_interval(): return small.conf_int()  # inner
compute_interval()[0] = 0  # outer
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    stats.pearsonr(d.x, d.x * 0)
prediction = small.get_prediction(d)
values["state"] = (
    np.random.random(), [str(warning.message) for warning in caught], sorted(vars(prediction)), sorted(small._cache),
    pickle.loads(pickle.dumps(stats.ttest_ind)) is stats.ttest_ind,
)
pathlib.Path(__file__).with_suffix(".pickle").write_bytes(pickle.dumps(values))
"""
SCRIPT = (
    SETUP
    + "".join(f"r = {call}  # {name}\nvalues[{name!r}] = {value}\n" for name, (call, _, value, _) in CASES.items())
    + ENDING
)


@pytest.fixture(scope="module")
def script_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "port.py"
    path.write_text(SCRIPT)
    return path


@pytest.fixture(scope="module")
def expected_values(script_path):
    plain_path = script_path.with_name("plain.py")
    plain_path.write_text(SCRIPT)
    subprocess.run([sys.executable, plain_path], check=True, capture_output=True)
    return pickle.loads(plain_path.with_suffix(".pickle").read_bytes())


@pytest.fixture(scope="module")
def port(script_path):
    port = PortScript(script_path, sys.executable).run(120)
    assert port.metadata.failure is None
    return port


def find_line(marker):
    return next(number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith(f"# {marker}"))


def select_records(port, marker):
    line = find_line(marker)
    return [record for record in port.results if record.location.line == line]


@pytest.mark.parametrize("name", CASES)
def test_record_has_the_library_value_and_settings(port, expected_values, name):
    _, statistic, _, settings = CASES[name]
    record = select_records(port, name)[-1]
    swapped = record.alternatives.get("swapped-arguments", {}).get("value")
    actual = {**record.columns, **record.scalars, "swapped": swapped}[statistic]
    np.testing.assert_array_equal(np.ravel(actual), np.ravel(expected_values[name]).astype(float))
    assert dict(setting.split("=") for setting in settings.split()).items() <= record.settings.items()


def test_model_coefficients_equal_those_of_a_captured_fit(port):
    fitted = {tuple(fit.record.statistics["coefficients"]) for fit in port.fits}
    for record in port.results:
        assert record.model_coefficients or record.kind in ("test", "metric")
        assert {tuple(vector) for vector in record.model_coefficients} <= fitted, record.location
    assert [len(vector) for vector in select_records(port, "anova-nested")[0].model_coefficients] == [2, 3]


def test_labels_and_clusters(port):
    assert select_records(port, "anova-3")[0].labels == ("(Intercept)", "g", "x", "x:g", "Residuals")
    assert select_records(port, "HC3_se")[0].labels == ("Intercept", "x", "z")
    assert select_records(port, "conf_int-cluster")[0].clusters[0].tolist() == [*range(8)] * 5
    assert [len(set(index)) for index in select_records(port, "two-way")[0].clusters] == [8, 2]


@pytest.mark.parametrize(
    ("marker", "record_count"),
    [("no-result", 0), ("loop", 200), ("vectorised", 2), ("f_test", 1), ("pipeline", 1), ("cross_val_score", 1)],
)
def test_only_the_scripts_own_calls_are_recorded_up_to_the_limit(port, marker, record_count):
    assert len(select_records(port, marker)) == record_count


def test_record_is_a_snapshot_located_at_the_innermost_line(port):
    (record,) = select_records(port, "inner")
    assert [location.line for location in record.via] == [find_line("outer")]
    assert record.columns["conf_low"].all()


@pytest.mark.usefixtures("port")
def test_capture_preserves_random_numbers_warnings_and_objects(script_path, expected_values):
    assert pickle.loads(script_path.with_suffix(".pickle").read_bytes())["state"] == expected_values["state"]
