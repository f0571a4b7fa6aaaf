"""The paper's estimator: design, path, search and folds."""
