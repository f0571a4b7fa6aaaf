"""Fits of a response that has several columns: a curve, or the indicators of several classes.

The columns share one verdict on the rows and one choice of curves.
"""
