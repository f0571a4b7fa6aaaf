"""From a document of format version 2 to one of version 3.

A new field with one value for all older files needs no code here: see ``schema.csv``.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

Record = dict[str, Any]


def migrate(model: Record) -> None:
    """Change the document in place."""
    _make_family_records(model)
    _name_variants(model)
    if model["subjects"] is not None:
        _restore_whole_ids(model["subjects"])
    if model["nonlinear"] is not None:
        _make_kernel_a_term(model)
    del model["assessment"]["kernel_freedom"]


def _make_family_records(model: Record) -> None:
    """Version 2 has the family's name in the layout, and its one parameter in the outcome."""
    name, alpha = model["layout"]["family"], model["outcome"].pop("dispersion")
    model["layout"]["family"] = {"name": name, "parameters": {}}
    fitted = {} if alpha is None else {"alpha": alpha}
    model["outcome"]["family"] = {"name": name, "parameters": fitted}


def _name_variants(model: Record) -> None:
    """Version 2 has a switch for each rule that a model of version 1 brought with it."""
    for term in model["terms"]:
        term["variant"] = "curve"
    for curve in model["layout"]["inputs"]:
        curve["variant"] = "spans holes" if curve.pop("spans_holes") else "plain"
    calibrated = model["calibration"].pop("widens_for_gaps")
    for curve_model in model["curve_models"].values():
        curve_model["variant"] = "calibrated" if calibrated else "mean only"
    for fence in model["fences"].values():
        fence["variant"] = "leverage"
        if fence["root"] is None:
            fence |= {"variant": "screen", "root": np.zeros((0, 0))}


def _restore_whole_ids(subjects: Record) -> None:
    """Version 2 holds every id as text, and reads "7" and "7.0" as the same whole number."""
    digits = [label.removesuffix(".0") for label in subjects["labels"]]
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d*", each) for each in digits)
    if are_whole and len(set(digits)) == len(digits):
        subjects["labels"] = [int(each) for each in digits]


def _make_kernel_a_term(model: Record) -> None:
    """Version 2 keeps the kernel apart. It gets an entry wherever each term has one."""
    nonlinear, assessment = model["nonlinear"], model["assessment"]
    coef = nonlinear.pop("coef")
    model["terms"].append(nonlinear.pop("kernel") | {"variant": "kernel"})
    model["outcome"]["coefficients"]["blocks"].append(coef)
    model["sensitivity"]["means"].append(coef)
    nonlinear["fallback"]["blocks"].append(np.zeros(len(coef)))
    assessment["effects"] = np.append(assessment["effects"], np.nan)
    assessment["freedom"] = np.append(assessment["freedom"], assessment["kernel_freedom"])
    for uncertainty in model["uncertainty"], model["cautious"]:
        uncertainty["roots"].append(None)
        uncertainty["shifts"].append(np.zeros((len(coef), 0)))
        uncertainty["tails"].append(np.zeros(len(coef)))
    tests = model["curve_tests"]
    if tests is not None:
        tests["pvalues"] = np.append(tests["pvalues"], np.nan)
        tests["counts"] = np.append(tests["counts"], 0)
