"""Pooling participants' scores at each offset of the onsets."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pstop.analyses.first_level.maths.lags import OFFSETS
from pstop.common.arrays import Floats

REFUSED_FROM, REPORTED_FROM = 5.0, 3.0  # seconds; human responses peak within 3 s of the model's
N_FOR_NOISE = 40  # participants; more would add time and no precision
# Chernoff's bound on the chance of so high a value at one offset is exp(-9). It is about ten times
# too high, and about twenty offsets are independent.
_CLEAR_RATE = 9
_CLEAR_T = 6  # in one block; passed by chance about once in 25,000 studies of 1,000 blocks
_NEAR = 2  # seconds
_FAR = 10
_OVER_RIVALS, _OVER_FAR = 2, 8  # real data give about 9 and 14
_STRAY_Z, _STRAY_GAIN = 3.4, 2.5  # noise passes the first in about 1 run in 200


@dataclass(frozen=True, eq=False)
class Pooled:
    """All participants' scores. Arrays end in blocks, of the brain or its regions."""

    sums: Floats  # (OFFSETS, blocks)
    counts: Floats  # of the participants who cover each block
    sd: Floats  # of one participant's score

    @classmethod
    def of(cls, people: Iterable[Floats], n_blocks: int) -> "Pooled":
        """From each participant's (OFFSETS, blocks) scores, which are NaN where uncovered."""
        sums, squares, counts = np.zeros((len(OFFSETS), n_blocks)), *np.zeros((2, n_blocks))
        for scores in people:
            sums += np.nan_to_num(scores)
            squares += np.nansum(scores**2, axis=0)
            counts += ~np.isnan(scores[0])
        # One SD for all offsets. Each offset's own would grow with a strong response, which differs
        # between people, and would flatten the peak. Noise alone gives an SD of 1.
        spread = (squares - (sums**2).sum(axis=0) / counts) / len(OFFSETS)
        return cls(sums, counts, np.sqrt(np.maximum(spread / np.maximum(counts - 1, 1), 1)))

    @cached_property
    def t(self) -> Floats:
        return np.asarray(self.sums / np.sqrt(self.counts) / self.sd)

    @cached_property
    def curve(self) -> Floats:
        """The mean squared t at each of `OFFSETS`."""
        return np.asarray((self.t**2).mean(axis=1))

    def noise(self, people: Iterable[Floats]) -> Floats:
        """Rows N, from some participants, such that N.T @ N is the covariance of t under noise."""
        deviations = np.vstack([(each - self.sums / self.counts)[::3] for each in people])
        unbiased = np.sqrt(self.counts / np.maximum(self.counts - 1, 1))
        n_known = np.maximum((~np.isnan(deviations)).sum(axis=0), 1)
        return np.asarray(np.nan_to_num(deviations) * unbiased / self.sd / np.sqrt(n_known))


def chance_level(noise: Floats) -> float:
    """The mean squared t that noise passes, at any offset, in well under 1 study in 1,000."""
    weights = np.linalg.svd(noise, compute_uv=False) ** 2
    if not weights.any():
        return np.inf
    weights /= min(weights.sum(), noise.shape[1])
    tilts = np.linspace(0.01, 0.99, 99) / (2 * weights[0])
    log_moments = -np.log1p(-2 * np.outer(tilts, weights)).sum(axis=1) / 2
    return float(((_CLEAR_RATE + log_moments) / tilts).min())


def has_clear_peak(pooled: Pooled, noise: Floats) -> bool:
    """Whether noise cannot explain the peak, over the whole brain or in one small part of it."""
    # With few people, the SD behind a t is itself uncertain.
    is_focal = np.abs(pooled.t[pooled.curve.argmax()]) > _CLEAR_T * (1 + 1 / pooled.counts)
    return bool(is_focal.any() or pooled.curve.max() > chance_level(noise))


def peak_offset(curve: Floats) -> float:
    """In seconds, by a parabola through the highest three values."""
    top = int(curve.argmax())
    if top in (0, len(curve) - 1):
        return float(OFFSETS[top])
    before, at, after = curve[top - 1 : top + 2]
    return float(OFFSETS[top] + (before - after) / (2 * (before - 2 * at + after)))


def refutes_onsets(curve: Floats) -> bool:
    """Whether a clear peak is too far for any response, and stands well above every rival.

    Where stop and go hardly differ, a schedule that people share can raise several low peaks.
    """
    offset, floor = peak_offset(curve), np.median(curve)
    rivals = curve[(np.abs(OFFSETS) <= _NEAR) | (np.abs(OFFSETS - offset) > REFUSED_FROM)]
    far = curve[np.abs(OFFSETS - offset) > _FAR]
    return bool(
        abs(offset) >= REFUSED_FROM
        and curve.max() - floor > _OVER_RIVALS * (rivals.max() - floor)
        and curve.max() - 1 > _OVER_FAR * (far.mean() - 1)
    )


def confirms_onsets(all_trials: Floats, curve: Floats) -> bool:
    """Whether the response to all trials comes on time, and outweighs the peak of stop minus go.

    What the model misses of a strong response is the same in all who share a schedule. Where stop
    and go hardly differ, that remainder can raise a peak at any offset.
    """
    return bool(abs(peak_offset(all_trials)) < REFUSED_FROM and all_trials.max() > curve.max())


def own_offset(pooled: Pooled, noise: Floats, person: Floats, scores: Floats) -> float | None:
    """The offset at which some scores match the others' response, if it is far from theirs.

    Parameters
    ----------
    person, scores : (OFFSETS, blocks) array
        A participant's scores as they were pooled, and those to judge: the same, or one run's.
    """
    top = int(pooled.curve.argmax())
    others = (pooled.sums[top] - np.nan_to_num(person[top])) / np.sqrt(pooled.counts) / pooled.sd
    pattern = np.sign(others) * np.maximum(np.abs(others) - 2, 0) * ~np.isnan(scores[0])
    if not pattern.any():
        return None
    sd = max(np.linalg.norm(noise @ pattern), np.linalg.norm(pattern))
    match = np.nan_to_num(scores) / pooled.sd @ pattern / sd
    distances = np.abs(OFFSETS - OFFSETS[top])
    gain = match.max() - match[distances <= _NEAR].max()
    is_far = distances[match.argmax()] >= REFUSED_FROM
    is_clear = match.max() > _STRAY_Z and gain > _STRAY_GAIN
    return peak_offset(match) if is_far and is_clear else None
