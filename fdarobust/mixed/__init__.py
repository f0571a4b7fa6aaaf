"""The normal mixed model: posterior, marginal likelihood and held-out residuals."""
