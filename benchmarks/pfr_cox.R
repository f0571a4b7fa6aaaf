# For each column of "test", prints the processor time that refund's pfr takes to fit a Cox model to the
# other rows, and then its linear predictor for every row.
suppressMessages(library(refund))
suppressMessages(library(mgcv))
outcome <- read_matrix("outcome")
everyone <- list(time = outcome[, 1], event = outcome[, 2])
names <- list.files(pattern = "^x")
for (name in names) everyone[[name]] <- read_matrix(name)
z <- if (file.exists("z")) read_matrix("z") else outcome[, 0]
covariates <- sprintf("z%d", seq_len(ncol(z)))
for (j in seq_len(ncol(z))) everyone[[covariates[j]]] <- z[, j]
test <- read_matrix("test") == 1
for (split in seq_len(ncol(test))) {
  rows <- !test[, split]
  data <- lapply(everyone, function(x) if (is.matrix(x)) x[rows, ] else x[rows])
  event <- data$event
  # Where pfr fails, it gets a smaller basis, and only the fit that works is timed.
  for (k in drop(read_matrix("basis")):4) {
    terms <- sprintf("lf(%s, k = %d, bs = 'ps')", names, pmin(k, sapply(data[names], ncol)))
    formula <- reformulate(c(terms, covariates), "time")
    before <- sum(proc.time()[1:2])
    fit <- try(suppressWarnings(pfr(formula, data = data, weights = event, family = cox.ph())), TRUE)
    seconds <- sum(proc.time()[1:2]) - before
    if (!inherits(fit, "try-error")) break
  }
  cat(seconds, predict(fit, newdata = everyone, type = "link"), "\n")
}
