"""Parsing a formula, patsy's scalar terms, and what a stored formula may call."""
