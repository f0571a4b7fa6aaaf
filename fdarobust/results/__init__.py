"""Labelled output: attributes, reports and the summary."""
