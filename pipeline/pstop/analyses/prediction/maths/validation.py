"""Nested cross-validation, its permutation test, and the half split of Harlé et al. (2015)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from numpy.typing import NDArray

from pstop.analyses.prediction.maths import splits
from pstop.analyses.prediction.maths.data import PredictionData, Rows
from pstop.analyses.prediction.maths.regions import search_brain
from pstop.analyses.prediction.maths.scores import Predictions
from pstop.analyses.prediction.maths.training import PREDICTOR_SETS, Model, Split, train_model
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.arrays import Floats

Tick = Callable[[int, int], None]  # how much is done, of how much

_IDLE_SECONDS = 20


def no_tick(_done: int, _total: int) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Validation:
    """What one procedure predicted. The counts hold a number for each fold of each repeat."""

    scored: Rows
    predictions: dict[str, Predictions]
    n_candidates: dict[str, list[int]]
    n_kept: dict[str, list[int]]
    selection_frequency: NDArray[np.float32]  # (contrasts, voxels)


def cross_validate(
    sample: PredictionData, settings: PredictSettings, n_cpus: int = 1, tick: Tick = no_tick
) -> Validation:
    """Predict each participant from a model that owes nothing to that participant."""
    shape = settings.repeats, len(sample.is_case)
    fold = np.empty(shape, np.intp)
    # A fold with no predictors says the base rate. That of its training rows would be highest
    # where its test rows hold fewest cases, which is worse than chance.
    probability = {name: np.full(shape, sample.is_case.mean()) for name in PREDICTOR_SETS}
    tally = _Tally(sample)
    for index, model in enumerate(_fold_models(sample, settings, n_cpus)):
        repeat, held_out = index // settings.folds, model.split.predict
        fold[repeat, held_out] = index % settings.folds
        for name, selection in model.selections.items():
            if selection.kept.any():
                probability[name][repeat, held_out] = selection.forest.new
        tally.add(model)
        tick(index + 1, settings.folds * settings.repeats)
    predictions = {
        name: Predictions(sample.is_case, p, fold, sample.blocks) for name, p in probability.items()
    }
    return tally.validation(np.arange(shape[1]), predictions)


def train_on_everyone(sample: PredictionData, settings: PredictSettings, n_cpus: int = 1) -> Model:
    """The model whose accuracy the cross-validation estimates."""
    everyone = np.arange(len(sample.is_case))
    split = Split(everyone, everyone, everyone[:0])
    seed = _seed(settings, "everyone")
    return train_model(sample, split, settings, n_trees=settings.trees, seed=seed, n_cpus=n_cpus)


def split_in_half(
    sample: PredictionData, settings: PredictSettings, n_cpus: int = 1
) -> tuple[Validation, Model]:
    """Find regions in one half; select variables and score out-of-bag votes in the other."""
    seed = _seed(settings, "half")
    first, second = splits.halves(sample.is_case, sample.blocks, seed)
    split = Split(first, second, second[:0])
    model = train_model(sample, split, settings, n_trees=settings.trees, seed=seed, n_cpus=n_cpus)
    is_case = sample.is_case[second]
    votes = dict.fromkeys(PREDICTOR_SETS, np.full(len(second), is_case.mean()))
    votes |= {name: selection.forest.out_of_bag for name, selection in model.selections.items()}
    fold = np.zeros((1, len(second)), np.intp)
    tally = _Tally(sample)
    tally.add(model)
    blocks = sample.blocks_of(second)
    predictions = {name: Predictions(is_case, p[None], fold, blocks) for name, p in votes.items()}
    return tally.validation(second, predictions), model


def permuted_aucs(
    sample: PredictionData, settings: PredictSettings, n_processes: int = 1, tick: Tick = no_tick
) -> dict[str, Floats]:
    """Each set's AUC when the whole cross-validation is rerun on shuffled outcomes."""
    aucs = np.empty((len(PREDICTOR_SETS), settings.permutations))
    rerun, draws = partial(_permuted_auc, sample, settings), range(settings.permutations)
    # Processes, since growing small trees holds the interpreter's lock. Unlike the standard
    # library's, these need no main guard in a user's script, and end if their parent is killed.
    pool = ProcessPoolExecutor(n_processes, timeout=_IDLE_SECONDS) if n_processes > 1 else None
    try:
        for draw, values in enumerate((pool.map if pool else map)(rerun, draws)):
            aucs[:, draw] = values
            tick(draw + 1, settings.permutations)
    finally:
        if pool:
            pool.shutdown(kill_workers=True)
    return dict(zip(PREDICTOR_SETS, aucs, strict=True))


def cluster_p_values(
    sample: PredictionData,
    model: Model,
    settings: PredictSettings,
    n_cpus: int = 1,
    tick: Tick = no_tick,
) -> Floats:
    """Each region's size against the largest cluster of its contrast in shuffled data."""
    regions, train = model.search.regions, model.split.search
    if not (regions and settings.cluster_permutations):
        return np.full(len(regions), np.nan)
    rng = np.random.default_rng(_seed(settings, "clusters"))
    largest = np.zeros((len(sample.maps), settings.cluster_permutations))
    for draw in range(settings.cluster_permutations):
        # Covariates move with the outcome, so that only the maps lose their link to it.
        order = np.arange(len(sample.is_case))
        order[train] = splits.shuffled(train, sample.blocks, rng)
        null = replace(sample, is_case=sample.is_case[order], covariates=sample.covariates[order])
        for found in search_brain(null, train, settings, n_cpus).regions:
            largest[found.contrast, draw] = max(largest[found.contrast, draw], len(found.voxels))
        tick(draw + 1, settings.cluster_permutations)
    return np.array([permutation_p(len(r.voxels), largest[r.contrast]) for r in regions])


def permutation_p(observed: float, null: Floats) -> float:
    """Ties count against the observed value, even if rounding has told them apart."""
    return float(1 + (null >= observed - 1e-12).sum()) / (1 + len(null))


def _permuted_auc(sample: PredictionData, settings: PredictSettings, draw: int) -> list[float]:
    rng = np.random.default_rng(_seed(settings, "permutation", draw))
    order = splits.shuffled(np.arange(len(sample.is_case)), sample.blocks, rng)
    shuffled = replace(sample, is_case=sample.is_case[order])
    return [each.auc for each in cross_validate(shuffled, settings).predictions.values()]


def _fold_models(sample: PredictionData, settings: PredictSettings, n_cpus: int) -> Iterator[Model]:
    folds = splits.folds(
        sample.is_case, sample.blocks, settings.folds, settings.repeats, _seed(settings, "folds")
    )
    for index, (train, test) in enumerate(folds):
        split, seed = Split(train, train, test), _seed(settings, "fold", index)
        yield train_model(
            sample, split, settings, n_trees=settings.fold_trees, seed=seed, n_cpus=n_cpus
        )


def _seed(settings: PredictSettings, purpose: str, index: int = 0) -> int:
    """A stream of its own for each use, so that no result depends on which others ran."""
    entropy = [settings.seed, index, *purpose.encode()]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class _Tally:
    """Counts what each fold selected, so that no fold's maps need to be kept."""

    def __init__(self, sample: PredictionData) -> None:
        self.selected = np.zeros(sample.maps.shape[::2], np.float32)
        self.n_candidates: dict[str, list[int]] = {name: [] for name in PREDICTOR_SETS}
        self.n_kept: dict[str, list[int]] = {name: [] for name in PREDICTOR_SETS}

    def add(self, model: Model) -> None:
        for index in model.kept_regions:
            region = model.search.regions[index]
            self.selected[region.contrast, region.voxels] += 1
        for name in PREDICTOR_SETS:
            self.n_candidates[name].append(len(model.variables[name]))
            self.n_kept[name].append(len(model.kept(name)))

    def validation(self, scored: Rows, predictions: dict[str, Predictions]) -> Validation:
        frequency = self.selected / np.float32(len(self.n_kept["all"]))
        return Validation(scored, predictions, self.n_candidates, self.n_kept, frequency)
