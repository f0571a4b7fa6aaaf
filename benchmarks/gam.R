# For each column of y and of x, the fitted values of mgcv's default smooth, tuned by REML.
suppressMessages(library(mgcv))
y <- read_matrix("y")
x <- read_matrix("x")
for (run in seq_len(ncol(y))) {
  data <- list(y = y[, run], x = x[, run])
  cat(fitted(gam(y ~ s(x), data = data, method = "REML")), "\n")
}
