"""R scripts with right Python ports, and their data. mutation_oracle.py defines the markers RESULT and OUTPUT."""

from dataclasses import dataclass
from textwrap import dedent

import numpy as np
import pandas as pd

# A port imports the modules whose names it uses.
IMPORTS = {
    "np.": "import numpy as np",
    "pd.": "import pandas as pd",
    "sm.": "import statsmodels.api as sm",
    "smf.": "import statsmodels.formula.api as smf",
    "stats.": "from scipy import stats",
}


@dataclass(frozen=True)
class Pair:
    r_source: str
    marked_source: str


def build_pair(r_body, port_body):
    port = 'df = pd.read_csv("data.csv")' + dedent(port_body)
    imports = "".join(f"{statement}\n" for prefix, statement in IMPORTS.items() if prefix in port)
    return Pair('d <- read.csv("data.csv")' + dedent(r_body), imports + port)


def build_data_text(row_count=150):
    """Return the CSV text of an unbalanced, clustered and heteroskedastic trial."""
    generator = np.random.default_rng(11)
    data = pd.DataFrame(
        {
            "region": generator.choice(["east", "north", "west"], row_count, p=[0.45, 0.33, 0.22]),
            "arm": generator.choice(["control", "drug"], row_count, p=[0.6, 0.4]),
            "sex": generator.choice(["f", "m"], row_count),
            "clinic": generator.integers(1, 16, row_count),
            "age": generator.integers(20, 75, row_count),
            "dose": generator.uniform(1, 9, row_count),
            "income": generator.lognormal(3.4, 0.5, row_count),
            "hours": generator.uniform(2, 12, row_count),
            "baseline": generator.normal(30, 6, row_count),
            "smoker": generator.binomial(1, 0.35, row_count),
        }
    )
    is_treated = data.arm == "drug"
    noise = generator.normal(0, 1 + data.dose + 3 * is_treated) + generator.normal(0, 3, 16)[data.clinic]
    effects = 3 * is_treated + 3 * (data.region == "west") + 0.9 * data.dose - 0.1 * data.age
    data["score"] = 10 + 0.6 * data.baseline + effects + noise
    log_odds = 0.9 * is_treated + 0.2 * data.dose - 0.025 * data.age - 0.6 * data.smoker
    data["cured"] = generator.binomial(1, 1 / (1 + np.exp(-log_odds)))
    data["visits"] = generator.poisson(data.hours * np.exp(-1.2 + 0.01 * data.age + 0.3 * data.smoker))
    return data.round(4).to_csv(index=False)


PAIRS = {
    "lm-summary": build_pair(
        """
        fit <- lm(score ~ baseline + dose + region, data = d)
        summary(fit)
        """,
        """
        model = smf.ols("score ~ baseline + dose + C(region)", data=df).fit()
        print(RESULT(model, 3).summary())
        """,
    ),
    "weighted-subset": build_pair(
        """
        fit <- lm(log(income) ~ age + I(age^2), data = d, weights = 1 / dose, subset = age >= 25 & hours < 11)
        print(coef(fit))
        """,
        """
        adults = df[(df.age >= 25) & (df.hours < 11)]
        model = smf.wls("np.log(income) ~ age + I(age**2)", adults, weights=1 / adults.dose).fit()
        print("Estimates")
        print(RESULT(model.params, 6))
        """,
    ),
    "logistic-summary": build_pair(
        """
        summary(glm(cured ~ arm + dose + age, family = binomial, data = d))
        """,
        """
        model = smf.glm("cured ~ arm + dose + age", data=df, family=sm.families.Binomial()).fit()
        print(RESULT(model, 3).summary(title="Probability of a cure"))
        """,
    ),
    "rate-ratios": build_pair(
        """
        fit <- glm(visits ~ age + smoker + offset(log(hours)), family = poisson, data = d)
        round(exp(coef(fit)), 4)
        """,
        """
        model = smf.glm("visits ~ age + smoker", df, family=sm.families.Poisson(), exposure=df["hours"]).fit()
        print("Rate ratios:", OUTPUT(np.exp(model.params), 3).round(3), sep="\\n")
        """,
    ),
    "robust-errors": build_pair(
        """
        library(sandwich)
        library(lmtest)
        fit <- lm(score ~ dose * arm, data = d)
        coeftest(fit, vcov = vcovHC(fit, type = "HC3"))
        """,
        """
        model = smf.ols("score ~ dose * arm", data=df).fit(cov_type="HC3", use_t=True)
        print(RESULT(model, 3).summary().tables[1])
        """,
    ),
    "clustered-errors": build_pair(
        """
        fit <- lm(score ~ baseline + arm, data = d)
        lmtest::coeftest(fit, vcov = sandwich::vcovCL(fit, cluster = ~clinic), df = 14)
        """,
        """
        ols = smf.ols("score ~ baseline + arm", data=df)
        model = RESULT(ols.fit(cov_type="cluster", cov_kwds={"groups": df["clinic"]}, use_t=True), 4)
        print(pd.DataFrame({"b": model.params, "se": model.bse, "t": model.tvalues, "p": model.pvalues}).round(4))
        """,
    ),
    "confidence-intervals": build_pair(
        """
        fit <- lm(score ~ baseline + age + sex, data = d)
        confint(fit, level = 0.9)
        """,
        """
        model = smf.ols("score ~ baseline + age + sex", df).fit()
        print(RESULT(model.conf_int(alpha=0.1), 3).round(3))
        """,
    ),
    "prediction-intervals": build_pair(
        """
        fit <- lm(score ~ dose + age, data = d)
        predict(fit, data.frame(dose = c(2, 5, 8), age = c(30, 45, 60)), interval = "prediction", level = 0.8)
        """,
        """
        model = smf.ols("score ~ dose + age", data=df).fit()
        patients = pd.DataFrame({"dose": [2, 5, 8], "age": [30, 45, 60]})
        frame = model.get_prediction(patients).summary_frame(alpha=0.2)
        print(RESULT(frame, 4, lambda table: table[["mean", "obs_ci_lower", "obs_ci_upper"]]).to_string())
        """,
    ),
    "predicted-probabilities": build_pair(
        """
        fit <- glm(cured ~ dose + smoker, binomial, d)
        predict(fit, data.frame(dose = c(1.5, 4, 7.5), smoker = c(1, 0, 0)), type = "response")
        """,
        """
        model = smf.logit("cured ~ dose + smoker", df).fit(disp=False)
        patients = pd.DataFrame({"dose": [1.5, 4, 7.5], "smoker": [1, 0, 0]})
        print("P(cure):", RESULT(model.predict(patients, which="mean"), 4).round(4).tolist())
        """,
    ),
    "sequential-anova": build_pair(
        """
        anova(lm(score ~ arm + region + dose, data = d))
        """,
        """
        model = smf.ols("score ~ arm + region + dose", data=df).fit()
        print(RESULT(sm.stats.anova_lm(model, typ=1), 1))
        """,
    ),
    "type-2-anova": build_pair(
        """
        fit <- lm(score ~ arm * region + baseline, data = d)
        car::Anova(fit, type = 2)
        """,
        """
        model = smf.ols("score ~ C(arm) * C(region) + baseline", data=df).fit()
        print(RESULT(sm.stats.anova_lm(model, typ=2), 1).round(4))
        """,
    ),
    "nested-models": build_pair(
        """
        small <- lm(score ~ baseline, data = d)
        large <- lm(score ~ baseline + age + region, data = d)
        anova(small, large)
        """,
        """
        restricted = smf.ols("score ~ baseline", data=df).fit()
        full = smf.ols("score ~ baseline + age + region", data=df).fit()
        print(RESULT(sm.stats.anova_lm(restricted, full, test="F"), 3, lambda table: table.iloc[1, -2:]))
        """,
    ),
    "welch-test": build_pair(
        """
        t.test(score ~ arm, data = d)
        """,
        """
        untreated = df.loc[df.arm == "control", "score"]
        treated = df.loc[df.arm == "drug", "score"]
        test = RESULT(stats.ttest_ind(untreated, treated, equal_var=False), 3)
        print(f"Welch: t = {test.statistic:.3f}, p = {test.pvalue:.4g}")
        """,
    ),
    "paired-test": build_pair(
        """
        t.test(d$score, d$baseline, paired = TRUE, alternative = "greater")
        t.test(d$hours, mu = 7.5)
        """,
        """
        print(RESULT(stats.ttest_rel(df["score"], df["baseline"], alternative="greater"), 4))
        print(RESULT(stats.ttest_1samp(df["hours"], 7.5), 4))
        """,
    ),
    "chi-squared-test": build_pair(
        """
        chisq.test(table(d$arm, d$cured))
        """,
        """
        counts = pd.crosstab(df["arm"], df["cured"])
        statistic, p, dof, expected = RESULT(stats.chi2_contingency(counts, correction=True), 3)
        print("chi2 =", round(statistic, 3), "on", dof, "df, p =", round(p, 5))
        """,
    ),
    "rank-tests": build_pair(
        """
        wilcox.test(income ~ sex, data = d, exact = FALSE)
        kruskal.test(score ~ region, data = d)
        """,
        """
        women, men = df.income[df.sex == "f"], df.income[df.sex == "m"]
        test = stats.mannwhitneyu(women, men, alternative="two-sided", method="asymptotic", use_continuity=True)
        print(RESULT(test, 4))
        print(RESULT(stats.kruskal(*[rows["score"] for _, rows in df.groupby("region")]), 4))
        """,
    ),
    "correlation-test": build_pair(
        """
        older <- subset(d, age > 40)
        cor.test(older$dose, older$score)
        """,
        """
        older = df[df["age"] > 40]
        r, p = RESULT(stats.pearsonr(older["dose"], older["score"]), 3)
        print(f"r = {r:.3f} (p = {p:.4f})")
        """,
    ),
    "odds-ratios": build_pair(
        """
        fit <- glm(cured ~ arm + smoker + dose, family = binomial, data = d)
        b <- coef(fit)
        se <- sqrt(diag(vcov(fit)))
        print(round(exp(cbind(OR = b, lower = b - 1.96 * se, upper = b + 1.96 * se)), 3))
        """,
        """
        model = smf.logit("cured ~ arm + smoker + dose", data=df).fit(disp=0)
        margin = 1.96 * model.bse
        table = pd.DataFrame({"odds ratio": model.params, "low": model.params - margin, "high": model.params + margin})
        print(OUTPUT(np.exp(table), 3).round(4))
        """,
    ),
    "tapply-means": build_pair(
        """
        tapply(d$score, d$region, mean)
        tapply(d$income, d$arm, sd)
        """,
        """
        print(OUTPUT(df.groupby("region")["score"].agg("mean"), 2).round(2))
        print(OUTPUT(df.groupby("arm")["income"].std(ddof=1), 3).round(3))
        """,
    ),
    "aggregate-means": build_pair(
        """
        aggregate(score ~ region + arm, data = d, FUN = mean)
        """,
        """
        means = df.pivot_table(values="score", index="region", columns="arm", aggfunc="mean")
        print(OUTPUT(means, 3).round(3))
        """,
    ),
    "two-way-tables": build_pair(
        """
        counts <- table(d$region, d$arm)
        counts
        round(prop.table(counts, 1), 3)
        """,
        """
        print(OUTPUT(pd.crosstab(df.region, df.arm), 0))
        print(OUTPUT(pd.crosstab(df.region, df.arm, normalize="index"), 3))
        """,
    ),
    "quantiles": build_pair(
        """
        quantile(d$income, c(0.1, 0.5, 0.9))
        cat("IQR of hours:", IQR(d$hours), "\\n")
        """,
        """
        print(OUTPUT(df["income"].quantile([0.1, 0.5, 0.9], interpolation="linear"), 4))
        spread = np.percentile(df.hours, 75) - np.percentile(df.hours, 25)
        print("Interquartile range (hours)", round(OUTPUT(spread, 3), 3))
        """,
    ),
    "correlation-matrix": build_pair(
        """
        round(cor(d[, c("score", "baseline", "dose")], method = "spearman"), 3)
        """,
        """
        print(OUTPUT(df[["score", "baseline", "dose"]].corr(method="spearman"), 3))
        """,
    ),
    "metrics-by-hand": build_pair(
        """
        fit <- lm(score ~ baseline + dose, data = d)
        cat(sprintf("RMSE: %.3f\\n", sqrt(mean(resid(fit)^2))))
        cat(sprintf("R-squared: %.4f\\n", 1 - sum(resid(fit)^2) / sum((d$score - mean(d$score))^2)))
        """,
        """
        model = smf.ols("score ~ baseline + dose", data=df).fit()
        errors = df.score - model.fittedvalues
        rmse = np.sqrt(np.mean(errors**2))
        r2 = 1 - (errors**2).sum() / ((df.score - df.score.mean()) ** 2).sum()
        print(f"rmse={OUTPUT(rmse, 3):.4f}  R2={OUTPUT(r2, 3):.3f}")
        """,
    ),
    "holdout-metrics": build_pair(
        """
        train <- d[1:100, ]
        test <- d[101:150, ]
        errors <- test$score - predict(lm(score ~ baseline + dose + age, data = train), test)
        cat("Test RMSE", sqrt(mean(errors^2)), "\\n")
        cat("Test R2", 1 - sum(errors^2) / sum((test$score - mean(test$score))^2), "\\n")
        """,
        """
        from sklearn.linear_model import LinearRegression
        from sklearn.metrics import mean_squared_error, r2_score
        train, test = df.iloc[:100], df.iloc[100:]
        features = ["baseline", "dose", "age"]
        model = LinearRegression(fit_intercept=True).fit(train[features], train["score"])
        predicted = model.predict(test[features])
        print(f"Holdout RMSE: {OUTPUT(mean_squared_error(test.score, predicted) ** 0.5, 3):.3f}")
        print(f"Holdout R2: {OUTPUT(r2_score(test.score, predicted), 4):.4f}")
        """,
    ),
    "loop-over-groups": build_pair(
        """
        for (name in c("east", "north", "west")) {
          fit <- lm(score ~ baseline, data = d[d$region == name, ])
          cat(sprintf("%s: slope %.3f, sigma %.2f\\n", name, coef(fit)[2], sigma(fit)))
        }
        """,
        """
        for name, rows in df.groupby("region", sort=True):
            model = smf.ols("score ~ baseline", data=rows).fit()
            slope, sigma = model.params.iloc[1], model.scale**0.5
            print(f"[{name}] slope = {OUTPUT(slope, 3, label=name):.3f}; sigma = {OUTPUT(sigma, 2, label=name):.3f}")
        """,
    ),
    "formatted-lines": build_pair(
        """
        cat(sprintf("Cured: %.1f%%\\n", 100 * mean(d$cured)))
        message(sprintf("Mean age of smokers: %.2f", mean(d$age[d$smoker == 1])))
        print(paste("Visits per hour:", round(sum(d$visits) / sum(d$hours), 4)))
        """,
        """
        print("Percentage cured: %.2f" % OUTPUT(df.cured.mean() * 100, 1))
        print("Smokers' mean age is {:.2f}".format(OUTPUT(df[df.smoker == 1].age.mean(), 2)))
        print("visits / hour", round(OUTPUT(df.visits.sum() / df.hours.sum(), 3), 3))
        """,
    ),
    "written-means": build_pair(
        """
        write.csv(aggregate(cbind(score, income) ~ region, d, median), "medians.csv", row.names = FALSE)
        """,
        """
        medians = df.groupby("region")[["score", "income"]].agg("median")
        OUTPUT(medians, 3).round(3).to_csv("medians.csv", index=True)
        """,
    ),
    "written-coefficients": build_pair(
        """
        fit <- lm(score ~ dose + hours + smoker, data = d)
        write.csv(coef(summary(fit))[, 1:2], "coefficients.csv")
        """,
        """
        design = sm.add_constant(df[["dose", "hours", "smoker"]], prepend=True)
        model = sm.OLS(df["score"], design).fit()
        table = pd.DataFrame({"estimate": model.params, "std_error": model.bse})
        OUTPUT(table, 4).to_csv("estimates.csv", float_format="%.4f", index_label="term")
        """,
    ),
}
