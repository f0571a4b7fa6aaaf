# For each of a stack of samples, refund's pfr: the p-value of the first curve, then its
# coefficient function and standard errors on the grid, which runs from 0 to 1.
suppressMessages(library(refund))
y <- read_matrix("y")
names <- list.files(pattern = "^x")
curves <- lapply(setNames(names, names), read_matrix)
points <- ncol(curves[[1]])
terms <- sprintf("lf(%s, k = 30, bs = 'ps', argvals = seq(0, 1, length = %d))", names, points)
formula <- as.formula(paste("y ~", paste(terms, collapse = " + ")))
for (run in seq_len(ncol(y))) {
  rows <- (run - 1) * nrow(y) + seq_len(nrow(y))
  data <- c(list(y = y[, run]), lapply(curves, function(x) x[rows, ]))
  fit <- pfr(formula, data = data, method = "REML")
  beta <- coef(fit, n = points)
  cat(summary(fit)$s.table[1, "p-value"], beta$value, beta$se, "\n")
}
