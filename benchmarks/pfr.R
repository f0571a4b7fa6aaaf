# Prints the least time of five fits of refund's pfr, with up to 35 basis functions a curve.
suppressMessages(library(refund))
data <- list(y = drop(read_matrix("y")))
names <- list.files(pattern = "^x")
for (name in names) data[[name]] <- read_matrix(name)
k <- pmin(35, (length(data$y) - 2) %/% length(names), sapply(data[names], ncol))
terms <- sprintf("lf(%s, k = %d, bs = 'ps')", names, k)
formula <- as.formula(paste("y ~", paste(terms, collapse = " + ")))
family <- if (all(data$y %in% 0:1)) "binomial" else "gaussian"
fit <- function() suppressWarnings(pfr(formula, data = data, family = family, method = "REML"))
cat(min(replicate(5, system.time(fit())[["elapsed"]])))
