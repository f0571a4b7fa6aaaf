"""Where in its domain a coefficient function is not zero, for ``regions=True``."""
