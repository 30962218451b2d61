d <- read.csv("d.csv")
fit <- lm(y ~ x + g, d)
cat("mean:", mean(d$x), "\n")
