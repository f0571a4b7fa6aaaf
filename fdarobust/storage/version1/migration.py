"""From the JSON and arrays of version 1 to a document of version 2.

A field that version 1 lacks gets its value here. Records whose fields are unchanged pass through.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fdarobust._typing import Floats
from fdarobust.exceptions import FdaRobustWarning, ModelFileError
from fdarobust.storage import constants
from fdarobust.storage.version1.evidence import Evidence
from fdarobust.storage.version1.recovery import FEWEST_MODES, likeliest_modes, recover_modes
from fdarobust.terms.basis import Basis

Record = dict[str, Any]
OPTIMUM = ("objective", "duality_gap", "n_iter")


def migrate(encoded: Record, arrays: Mapping[str, Any], unverified: bool = False) -> Record:
    """If ``unverified``, modes that cannot be established are guessed rather than refused."""
    old = _decode(encoded, arrays)
    modes, outcome = _modes(old, unverified), old["outcome"]
    terms = old["layout"]["terms"]
    blocks, y_scale = outcome["coefficients"]["blocks"], outcome["units"]["y_scale"]
    return {
        "layout": _layout(old["layout"]),
        "terms": [_term(term, matrix) for term, matrix in zip(terms, modes, strict=True)],
        "functions": [
            _function(term, y_scale * (matrix @ coef))
            for term, matrix, coef in zip(terms, modes, blocks, strict=True)
        ],
        "curve_models": old["curve_models"],
        "path": old["path"],
        "outcome": _outcome(outcome),
        "optimum": {name: outcome[name] for name in OPTIMUM},
        "search": _search(outcome["search"]),
        **dict.fromkeys(("subjects", "nonlinear", "sensitivity", "linearity", "importance")),
        "assessment": _without(old["assessment"], "n_blanked")
        | dict.fromkeys(("held_out_rmse_all", "held_out_rsquared", "held_out_rsquared_all"), np.nan)
        | {"kernel_freedom": 0.0, "is_zero_one": False, "n_unusual": None},
        **_inference(old),
        "calibration": old["calibration"]
        | {"sizes": np.array([len(coef) * coef.any() for coef in blocks]), "between": 0.0}
        | {"usual_variance": 0.0, "dispersion": 0.0, "inflation": 1.0, "widens_for_gaps": False},
        "ranges": np.zeros((0, 2)),
        "fences": {
            next(
                t["name"]
                for t, c in zip(terms, blocks, strict=True)
                if t["source"] == source and c.any()
            ): fence | {"far": 3.0, "centre": np.zeros(0), "root": None, "least": 0.0}
            for source, fence in old["fences"].items()
        },
    }


def _decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    """Records become dictionaries, and tuples lists, unless they are keys."""
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "tuple" in value:
        return _decode(value["tuple"], arrays)
    if "dict" in value:
        pairs = _decode(value["dict"], arrays)
        return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
    return {name: _decode(item, arrays) for name, item in value["fields"].items()}


def _modes(old: Record, unverified: bool) -> list[Floats]:
    """Each term's. Those of a dropped term do not matter, since its coefficients are zero."""
    terms, blocks = old["layout"]["terms"], old["outcome"]["coefficients"]["blocks"]
    bases, found = [Basis(**term["basis"]) for term in terms], {}
    for term, basis in zip(terms, bases, strict=True):
        if basis.size > len(term["centre"]) + basis.degree:
            raise ValueError(f"the basis of {term['name']!r} does not match its coefficients")
    for basis in dict.fromkeys(bases):
        kept = [j for j, each in enumerate(bases) if each == basis and blocks[j].any()]
        evidence = [Evidence(old, j, basis) for j in kept]
        if not kept:
            modes = basis.modes
        elif unverified:
            modes = likeliest_modes(basis, evidence)
        else:
            modes = _established_modes(basis, evidence, terms[kept[0]]["name"])
        found[basis] = modes
    return [found[basis] for basis in bases]


def _established_modes(basis: Basis, evidence: list[Evidence], name: str) -> Floats:
    # So few periodic modes can pass every check, and yet be those of another processor.
    too_few = basis.periodic and len(basis.roughness) < FEWEST_MODES
    modes = None if too_few else recover_modes(basis, evidence)
    if modes is None:
        raise ModelFileError(
            f"This file has format version 1, in which {name!r} refers to basis functions that "
            "depend on the processor that saved it, and these could not be established. Refit the "
            "model. Or open it with load(path, unverified=True), best on the machine that saved "
            "it, check some predictions that you know, and save it again."
        )
    return modes


def _term(term: Record, modes: Floats) -> Record:
    return {
        "basis": term["basis"],
        "modes": {"roughness": Basis(**term["basis"]).roughness, "matrix": modes},
        # Version 1 has the centre in modes; any integrals that give it will do.
        "centre": np.linalg.lstsq(modes.T, term["centre"], rcond=None)[0],
        "scale": term["scale"],
    }


def _function(term: Record, splines: Floats) -> Record:
    return {
        "name": term["name"],
        "degree": term["basis"]["degree"],
        "knots": term["start"] + term["length"] * Basis(**term["basis"]).knots,
        "coefficients": splines / (term["scale"] * term["length"]),
    }


def _without(record: Record, *names: str) -> Record:
    return {name: value for name, value in record.items() if name not in names}


def _outcome(old: Record) -> Record:
    return _without(old, *OPTIMUM, "search") | {
        "criterion": "the caller" if old["search"] is None else old["criterion"],
        "asked_nonlinear": False,
        "dispersion": None,
        "n_ruled_in": 0,
        "n_ruled_out": 0,
        "shared": np.zeros(len(old["nearness"]), dtype=bool),
    }


def _inference(old: Record) -> Record:
    uncertainty, outcome, assessment = old["uncertainty"], old["outcome"], old["assessment"]
    errors = uncertainty["std_errors"]
    count = len(errors)
    size = float(assessment["freedom"].sum()) + count
    blocks = outcome["coefficients"]["blocks"]
    bands = _without(uncertainty, "std_errors") | {
        "shifts": [np.zeros((len(coef), 0)) for coef in blocks],
        "tails": [np.zeros(len(coef)) for coef in blocks],
    }
    return {
        "statistics": dict.fromkeys(("rsquared", "llf", "aic", "bic", "df_resid"), np.nan)
        | {"df_model": size - 1, "serial_correlation": None},
        "curve_tests": None,
        "scalar_errors": {
            "std_errors": errors,
            "correlation": np.where(np.eye(count), 1.0, np.nan),
            "freedom": np.full(count, float(uncertainty["freedom"])),
        },
        "uncertainty": bands,
        "cautious": bands,
    }


def _search(search: Record | None) -> Record | None:
    return search and search | {"n_selected": search["n_selected"].astype(float)}


def _layout(old: Record) -> Record:
    same = ("formula", "response", "carriers", "apart", "exog", "batch_dependent")
    _warn_of_lost_labels(old)
    return {name: old[name] for name in same} | {
        "family": "gaussian",
        "response_levels": None,
        "response_expression": _response(old["response"]),
        "response_coding": None,
        "coding": _coding(old["coding"]),
        "multipliers": old["multipliers"] and _coding(old["multipliers"]),
        "covariates": [],
        "sources": {name: _source(source) for name, source in old["sources"].items()},
        "inputs": [_input(term, old["sources"][term["source"]]) for term in old["terms"]],
        "scope": {
            name: {"kind": kind, "value": constants.encode(value)}
            for name, (kind, value) in old["scope"].items()
        },
        "roles": {},
        "weight_type": None,
    }


def _response(label: str) -> Record | None:
    """Version 1 has only the label, which is enough for a plain column."""
    alias = "_" + label.encode(errors="replace").hex()
    column = {"label": label, "code": alias, "variables": {alias: label}, "levels": []}
    return column if label.isidentifier() else None


def _source(old: Record) -> Record:
    return {name: value for name, value in old.items() if name != "model"} | {
        "positions": old["positions"].astype(float),
        "used": None,
        "domain": None,
        "transform": None,
    }


def _input(term: Record, source: Record) -> Record:
    basis = term["basis"]
    return {
        "name": term["name"],
        "source": term["source"],
        "grid": np.sort(source["positions"]).astype(float),
        "multiplier": term["multiplier"],
        "columns": None,
        "reference": None,
        "spans_holes": True,
        "options": {
            "n_basis": basis["size"],
            "degree": basis["degree"],
            "deriv": term["deriv"],
            "select": term["penalty_weight"] > 0,
            "penalty_weight": term["penalty_weight"],
            "periodic": term["length"] if term["wraps"] else basis["periodic"],
            "regions": False,
            "scatter": None,
            "smooth": None,
            "within": None,
        },
    }


def _coding(old: Record) -> Record:
    reading = {"kind": "other", "levels": [], "ordered": False, "typical": None}
    factors = []
    readings: Record = {}
    for factor in old["factors"]:
        # patsy numbered its transforms from left to right, in names such as _patsy_stobj0__bs__.
        names = sorted(factor["learnt"], key=lambda name: int(re.findall(r"\d+", name)[0]))
        factors.append(factor | {"learnt": [_learnt(factor["learnt"][name]) for name in names]})
        readings |= dict.fromkeys(factor["expression"]["variables"], reading)
    return old | {"factors": factors, "readings": readings}


def _learnt(old: Record) -> Record:
    """Version 1 has the attributes of patsy's own objects."""
    new: Record = dict.fromkeys(("mean", "sd", "count", "knots", "constraints", "attributes"))
    if old.keys() == {"_sum", "_count"}:
        return new | {"mean": old["_sum"] / old["_count"], "count": old["_count"]}
    if old.keys() == {"current_n", "current_mean", "current_M2"}:
        sd = np.sqrt(old["current_M2"] / old["current_n"])
        return new | {"mean": old["current_mean"], "sd": sd, "count": old["current_n"]}
    if old.keys() == {"_degree", "_all_knots"}:
        knots, degree = old["_all_knots"].astype(float), int(old["_degree"])
        return new | {"knots": knots[degree : len(knots) - degree]}
    if "_constraints" in old and old.keys() <= {"_name", "_cyclic", "_all_knots", "_constraints"}:
        parts = {"knots": old.get("_all_knots"), "constraints": old["_constraints"]}
        return new | {name: part.astype(float) for name, part in parts.items() if part is not None}
    return new | {"attributes": constants.encode(old)}


def _warn_of_lost_labels(layout: Record) -> None:
    for source in layout["sources"].values():
        for name in re.findall(r"\w+", source["expression"]["code"]):
            value = layout["scope"].get(name, (None, None))[1]
            if isinstance(value, list) and len(value) == len(source["positions"]):
                warnings.warn(
                    f"Format version 1 holds {name!r} without labels, so it is taken to follow the "
                    "grid in ascending order. If it was a Series in another order, refit.",
                    FdaRobustWarning,
                    stacklevel=6,
                )
