# Writes the built-in suite's data. Every table is synthetic.
#
#   Rscript r_scripts/generate_data.R fixtures/data

generate_noise <- function() {
  set.seed(23255)
  y <- runif(100)
  data.frame(y = sprintf("%.17g", y), x = ifelse(runif(100) >= 0.5, "a", "b"))
}

generate_salary <- function() {
  set.seed(1)
  experience <- sort(round(runif(30, 1, 11), 1))
  data.frame(experience, salary = round(26000 + 9200 * experience + rnorm(30, sd = 5500)))
}

# A small trial, with a column for each edge case of a formula.
generate_trial <- function() {
  set.seed(2)
  n <- 36
  arm <- rep(c("control", "treated"), n / 2)
  site <- rep(c("east", "North", "west"), each = n / 3)
  dose <- sample(rep(c("low", "mid", "high"), n / 3))
  x <- round(runif(n, 1, 9), 2)
  visits <- sample(1:9, n, replace = TRUE)
  baseline <- round(rnorm(n, 10, 2), 1)
  share <- sample(1:15, n, replace = TRUE) / 16
  effect <- 0.8 * x + 2 * (arm == "treated") + 1.5 * (site == "west") + 0.1 * (visits - 5)^2 + 3 * share
  data.frame(
    y = round(baseline + effect + rnorm(n), 2), x, visits, baseline, arm, site, dose,
    share, rest = 1 - share, one = 1,
    control = as.integer(arm == "control"), treated = as.integer(arm == "treated"),
    sd = round(runif(n, 0.5, 2), 2), counted = rep(c(1, 1, 0, 2), n / 4),
    age = replace(sample(20:70, n), c(4, 19), NA),
    smoker = replace(runif(n) < 0.4, 7, NA),
    symptoms = sample(c("None", "mild", "Severe"), n, replace = TRUE),
    ward = ifelse(site == "west" & arm == "treated", "A", sample(c("A", "B"), n, replace = TRUE)),
    assessor = c("locum", rep(c("first", "second"), length.out = n - 1))
  )
}

# Columns whose scale makes the model matrix ill-conditioned.
generate_scales <- function() {
  set.seed(3)
  n <- 24
  i <- seq_len(n)
  size <- round(runif(n, 70, 470))
  weight <- round(1.5 + size / 130 + rnorm(n, sd = 0.5), 2)
  group <- rep(c("a", "b", "c"), n / 3)
  data.frame(
    size, weight,
    economy = round(55 - 0.33 * size + 1.1e-3 * size^2 - 1.2e-6 * size^3 - 2 * weight + rnorm(n), 1),
    time_ms = sprintf("%.0f", 1.7e12 + 6e4 * i), reading = round(5 + 0.1 * i + rnorm(n, sd = 0.4), 2),
    year = 1999 + i, index = round(100 + 2e-3 * (i - 12)^4 - 0.2 * (i - 12)^2 + 0.02 * (i - 12)^3 + rnorm(n), 2),
    group, meter = sprintf("%.1f", 1e12 + match(group, letters) / 10 + sample(0:4, n, replace = TRUE) / 10),
    flat = 0.1, line = 1.1 + 0.3 * i, step = i
  )
}

# Unbalanced groups, with a response for each family. In the later year, the score has risen for everyone.
generate_clinic <- function(seed = 4, n = 60, rise = 0) {
  set.seed(seed)
  x <- round(runif(n, 0, 6), 1)
  arm <- ifelse(x + rnorm(n, sd = 2) > 3.5, "treated", "control")
  site <- sample(c("east", "north", "west"), n, replace = TRUE, prob = c(0.5, 0.3, 0.2))
  team <- sample(8, n, replace = TRUE)
  years <- round(runif(n, 0.5, 3), 1)
  tests <- sample(4:12, n, replace = TRUE)
  data.frame(
    x, arm, site, team, years, tests,
    score = round(rise + 2 * x + 3 * (arm == "treated" & site == "west") + sin(team) + rnorm(n, sd = 0.4 + x / 4), 1),
    cured = rbinom(n, 1, plogis(x - 3)),
    passed = rbinom(n, tests, plogis(0.4 * x - 1 + rnorm(n, sd = 0.7))),
    visits = rpois(n, years * exp(1.2 + 0.1 * x)),
    cost = round(rgamma(n, shape = 5) * exp(0.2 * x), 2)
  )
}

generate_clinic_later <- function() generate_clinic(seed = 5, n = 12, rise = 2.5)

output_directory <- commandArgs(trailingOnly = TRUE)[1]
for (name in c("noise", "salary", "trial", "scales", "clinic", "clinic_later")) {
  generate_table <- get(paste0("generate_", name))
  utils::write.csv(generate_table(), file.path(output_directory, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}
