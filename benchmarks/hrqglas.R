# Prints the seconds for a path per fold and design, then the coefficients of one path on all rows.
suppressMessages(library(hrqglas))
y <- drop(read_matrix("y"))
fold <- drop(read_matrix("fold"))
group <- drop(read_matrix("group"))
lambda <- drop(read_matrix("lam")) / (2 * length(y))
designs <- lapply(list.files(pattern = "^design"), read_matrix)
path <- function(x, y) {
  suppressWarnings(hrq_glasso(
    x, y, group, lambda = lambda, w.lambda = rep(1, max(group)), scalex = FALSE
  ))$beta
}
seconds <- system.time(for (x in designs) for (k in unique(fold)) {
  cbind(1, x[fold == k, ]) %*% path(x[fold != k, ], y[fold != k])
})[["elapsed"]]
cat(format(c(seconds, as.vector(as.matrix(path(designs[[3]], y)))), digits = 15))
