"""The adapter for the hypothesis tests of scipy.stats, which fit no model."""

from __future__ import annotations

from .base import Adapter, ExtractedFit, ExtractedResult, FitCall, ResultCall


class ScipyAdapter(Adapter):
    result_modules = (
        "scipy.stats._binomtest",
        "scipy.stats._mannwhitneyu",
        "scipy.stats._morestats",
        "scipy.stats._stats_mstats_common",
        "scipy.stats._stats_py",
        "scipy.stats.contingency",
        "scipy.stats.morestats",  # before scipy 1.8
        "scipy.stats.stats",  # before scipy 1.8
    )
    result_functions = (
        *("ttest_ind", "ttest_rel", "ttest_1samp", "pearsonr", "spearmanr", "kendalltau", "linregress"),
        *("chi2_contingency", "chisquare", "fisher_exact", "binomtest", "shapiro", "ks_2samp", "kstest"),
        *("mannwhitneyu", "wilcoxon", "kruskal", "friedmanchisquare", "bartlett", "levene", "f_oneway"),
    )
    result_methods = ("confidence_interval", "proportion_ci")

    def extract_fits(self, call: FitCall) -> list[ExtractedFit]:
        return []

    def extract_results(self, call: ResultCall) -> list[ExtractedResult]:
        from .results.scipy import extract_results

        return extract_results(call)


ADAPTER = ScipyAdapter()
