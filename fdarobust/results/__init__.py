"""Labelled output: attributes, reports, the summary, plots and files."""
