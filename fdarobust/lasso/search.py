"""The search over ``lam`` and ``phi``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fdarobust._numerics import any_in_row
from fdarobust._resources import progress_bar
from fdarobust._typing import Bools, Floats
from fdarobust.lasso.criteria import Criterion
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.walk import Walk

OUT_OF_RACE_LOOSER, LOOSEST_TOL = 20, 2e-2
RESCORE_BELOW_ROWS = 250
RESCORE_TIGHTER = 1e-2
RESCORED_AT_ONCE, RESCORE_ROUNDS = 6, 3
# All values of phi share each pass while their designs fit in the processor's cache.
BATCH_CELLS = 2**18


@dataclass(frozen=True)
class Effort:
    """How far and finely an automatic search looks, and how many decades past its best ``lam``.

    A path more than ``race`` standard errors behind the best is solved more loosely.
    A ``thorough`` one also widens its range of ``phi``, and rescores its leaders.
    """

    decades: int
    per_decade: int
    n_phi: int
    patience: float
    looseness: float
    race: float
    thorough: bool


THOROUGH = Effort(
    decades=8, per_decade=5, n_phi=5, patience=2, looseness=1, race=0.2, thorough=True
)
# Enough for a first fit that only measures the errors' spread.
COARSE = Effort(
    decades=6, per_decade=2, n_phi=2, patience=1.5, looseness=10, race=1, thorough=False
)


@dataclass(frozen=True)
class Search:
    """A score for each cell that was tried, and the cell chosen."""

    lam: Floats
    phi: Floats
    score: Floats
    std_error: Floats
    n_selected: Floats
    converged: Bools
    best: int


class _Cell(NamedTuple):
    lam: float
    phi: float
    score: float
    std_error: float
    n_selected: float
    converged: bool


@dataclass
class _Path:
    """The cells of one ``phi``, from the largest ``lam`` down."""

    phi: float
    cells: list[_Cell] = field(default_factory=list)
    best_lam: float = np.inf
    best_score: float = np.inf
    best_error: float = 0.0

    def add(self, lam: float, score: float, error: float, count: float, converged: bool) -> None:
        self.cells.append(_Cell(lam, self.phi, score, error, count, converged))
        # A path still at its empty model has not begun, and gains within noise do not prolong it.
        if converged and (score < self.best_score - 0.01 * error or count == 0):
            self.best_lam, self.best_score, self.best_error = lam, score, error

    def is_far_behind(self, to_beat: float) -> bool:
        """Whether the next cell is too far behind for its last digits to matter."""
        if len(self.cells) < 3:
            return False
        before, latest = self.cells[-2].score, self.cells[-1].score
        return latest > to_beat and (latest >= before or 3 * latest - 2 * before > to_beat)

    def is_past_minimum(self, patience: float) -> bool:
        """Whether ``lam`` is ``patience`` decades under the best, or half that if clearly worse."""
        lam, _, score, *_ = self.cells[-1]
        decades = np.log10(self.best_lam / lam) + 1e-9
        clearly_worse = score > self.best_score + self.best_error
        return bool(decades >= (patience / 2 if clearly_worse else patience))


def search(lasso: GroupLasso, criterion: Criterion, effort: Effort) -> Search:
    """Try every cell of given grids; extend automatic ones until the best is inside them."""
    options = lasso.options
    phis = list(phi_grid(lasso, effort.n_phi) if options.phi is None else options.phi)
    if options.lam is None:
        shares = np.logspace(0, -effort.decades, effort.decades * effort.per_decade + 1)
        lams = 1.01 * lasso.largest_lam(phis[0]) * shares
    else:
        lams = options.lam[::-1]
    if not len(lasso.penalised):
        lams, phis = lams[:1], phis[:1]

    paths: list[_Path] = []
    with progress_bar("Tuning", len(phis) * len(lams), options.control.progress) as bar:
        while phis:
            for chunk in _chunks(lasso, phis):
                paths += _walk(lasso, criterion, chunk, lams, effort, paths, bar)
            result = _choose(paths, one_se=False)
            widens = effort.thorough and options.phi is None and len(lasso.penalised)
            phis = _beyond_edge(lasso, result) if widens else []
            bar.total += len(phis) * len(lams)
    if effort.thorough and len(lasso.problem) < RESCORE_BELOW_ROWS:
        _rescore_leaders(lasso, criterion, paths)
    return _choose(paths, one_se=options.criterion == "cv-1se")


def _rescore_leaders(lasso: GroupLasso, criterion: Criterion, paths: list[_Path]) -> None:
    """Solve the leading cells tightly. With few rows, a rough fit's score is a few percent off."""
    tol, count = lasso.options.control.search_tol * RESCORE_TIGHTER, len(criterion.train)
    waiting = [
        (path, k)
        for path in paths
        for k, cell in enumerate(path.cells)
        if cell.lam and cell.converged and cell.score < np.inf
    ]
    best = np.inf
    shifts: list[float] = []
    for _ in range(RESCORE_ROUNDS):
        waiting.sort(key=lambda place: place[0].cells[place[1]].score)
        leaders, waiting = waiting[:RESCORED_AT_ONCE], waiting[RESCORED_AT_ONCE:]
        cells = [path.cells[k] for path, k in leaders]
        if not cells:
            break
        # The shifts so far say how much a cell can hope to gain.
        hoped_shift = max(min(shifts, default=0), -cells[0].std_error / 10)
        if cells[0].score + hoped_shift >= best:
            break
        for chunk in _chunks(lasso, list(range(len(cells)))):
            unit = lasso.batch([cells[k].phi for k in chunk], criterion.train, criterion.adaptive)
            batch = unit.at(np.repeat([cells[k].lam for k in chunk], count)[:, None])
            solution = lasso.solve_roughly(batch, None, max(tol, 1e-8))[0]
            converged = solution.converged.reshape(-1, count)
            for k, score, done in zip(
                chunk, criterion.score(batch, solution)[0], converged, strict=True
            ):
                if done.all():
                    leaders[k][0].cells[leaders[k][1]] = cells[k]._replace(score=score)
                    best = min(best, score)
                    shifts.append(score - cells[k].score)


def _roughness_range(lasso: GroupLasso) -> tuple[float, float]:
    rough = np.concatenate([np.zeros(0), *lasso.roughness])
    return (rough[rough > 0].min(), rough.max()) if rough.any() else (1.0, 1.0)


def phi_grid(lasso: GroupLasso, count: int) -> Floats:
    """Return values of ``phi`` from barely touching the roughest mode to damping the smoothest."""
    smoothest, roughest = _roughness_range(lasso)
    return 0.01 / roughest * (1e4 * roughest / smoothest) ** ((np.arange(count) + 0.5) / count)


def _beyond_edge(lasso: GroupLasso, result: Search) -> list[float]:
    """Return the next ``phi`` beyond the grid, if the best is at its edge and can gain."""
    phi, (smoothest, roughest) = result.phi[result.best], _roughness_range(lasso)
    if result.n_selected[result.best] == 0:
        return []
    if phi == result.phi.min() and phi * roughest > 0.05:
        return [phi / 100]
    return [phi * 100] if phi == result.phi.max() and phi * smoothest < 1e4 else []


def _chunks(lasso: GroupLasso, phis: list[Any]) -> Iterator[list[Any]]:
    size = max(1, BATCH_CELLS // (len(lasso.problem) * (lasso.groups.sizes.sum() + 1)))
    for start in range(0, len(phis), size):
        yield phis[start : start + size]


def _walk(
    lasso: GroupLasso,
    criterion: Criterion,
    phis: Sequence[float],
    lams: Floats,
    effort: Effort,
    earlier_paths: list[_Path],
    bar: Any,
) -> list[_Path]:
    """Follow ``lam`` down for several ``phi`` and all folds at once, with warm starts."""
    paths = running = [_Path(phi) for phi in phis]
    tol = lasso.options.control.search_tol * effort.looseness
    loose = max(tol, min(OUT_OF_RACE_LOOSER * lasso.options.control.search_tol, LOOSEST_TOL))
    walk, count = Walk(lasso, phis, criterion.train, criterion.adaptive), len(criterion.train)
    for step, lam in enumerate(lams):
        to_beat = min(
            path.best_score + effort.race * path.best_error for path in (*paths, *earlier_paths)
        )
        tols = [loose if path.is_far_behind(to_beat) else tol for path in running]
        batch, solution = walk.to(lam, np.repeat(tols, count), lams[step:])
        scores, errors = criterion.score(batch, solution)
        left_out = (~solution.in_model).sum(axis=1).reshape(-1, count).mean(axis=1)
        counts = len(lasso.roughness) - left_out
        converged = ~any_in_row(~solution.converged.reshape(len(running), -1))
        for path, *cell in zip(running, scores, errors, counts, converged, strict=True):
            path.add(lam, *cell)
        bar.update(len(running))
        if lasso.options.lam is None:
            stays = np.array([not path.is_past_minimum(effort.patience) for path in running])
            bar.update(int((~stays).sum()) * (len(lams) - step - 1))
            running = [path for path, stay in zip(running, stays, strict=True) if stay]
            if not walk.keep(stays.repeat(count)):
                break
    return paths


def _choose(paths: list[_Path], one_se: bool) -> Search:
    cells = [cell for path in sorted(paths, key=lambda path: path.phi) for cell in path.cells]
    lam, phi, score, error, count, converged = map(np.array, zip(*cells, strict=True))
    # A cell with a fold that failed can win only where all of them have one.
    ranked = np.where(converged | ~converged.any(), score, np.inf)
    slack = 1e-6 * error[ranked.argmin()]
    best = int(np.argmax(ranked <= ranked.min() + slack))
    if one_se:
        best = int(np.argmax((phi == phi[best]) & (ranked <= ranked[best] + error[best])))
    return Search(lam, phi, score, error, count, converged, best)
