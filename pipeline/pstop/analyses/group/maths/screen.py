"""Finds the few draws and voxels that may pass a threshold, without their exact statistic.

A draw of signs needs no multiplication. For every four people, the sums of their 16 subsets are
tabulated in int16, for a strip of 64 voxels. A draw then adds up one row for each four. Such
tables stay in the first-level cache, which makes them quicker than those for eight people.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from pstop.common.arrays import Singles

STRIP = 64  # voxels
_QUARTETS = 16  # that are added up in int16, before the sum moves on to float32
_ABREAST = 4  # draws that are tested in one loop, since a strip alone makes too short a one
_LARGEST_SUM = np.iinfo(np.int16).max - 4 * _QUARTETS

Places = tuple[NDArray[np.intp], NDArray[np.intp]]  # draws, and a voxel for each


@dataclass(frozen=True)
class Bound:
    """Sums x can be a hit only if |directions @ x|² + costs @ x² reaches the limit."""

    directions: NDArray[Any]  # (directions, sums, voxels)
    costs: NDArray[Any]  # (sums, voxels)
    limits: NDArray[Any]  # (draws or 1, voxels)

    def reached_by(self, sums: Singles) -> Places:
        """From exact sums, as (sums, draws, voxels)."""
        passes = np.empty(sums.shape[1:], np.bool_)
        _flag(sums, _in_fours(self.directions), _in_fours(self.costs), single(self.limits), passes)
        return np.divmod(np.flatnonzero(passes), sums.shape[2])


@dataclass(frozen=True)
class Batch:
    """Arrangements as (draws, people or blocks), which all tiles share."""

    rows: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def subsets(self) -> NDArray[np.uint8]:
        """(draws, quartets): who is flipped, as four bits."""
        eights = np.packbits(self.rows < 0, axis=1, bitorder="little")
        return np.dstack([eights & 15, eights >> 4]).reshape(len(self), -1)


class SignedSums:
    """At each voxel, several sums of a value for each person times that person's sign."""

    def __init__(self, values: list[NDArray[Any]], firsts: list[int]) -> None:
        """Each sum has `values` as (voxels, people), for a run of people from its first."""
        self._values = np.concatenate(values, axis=1, dtype=np.float32)
        self._firsts = np.array(firsts)
        self._ends = np.cumsum([0, *(part.shape[1] for part in values)])
        self._parts = np.split(self._values, self._ends[1:-1], axis=1)

    def everywhere(self, signs: Singles) -> Singles:
        """(sums, draws times voxels)"""
        sums = np.empty((len(self._parts), len(signs), len(self._values)), np.float32)
        for part, first, out in zip(self._parts, self._firsts, sums, strict=True):
            np.matmul(signs[:, first : first + part.shape[1]], part.T, out=out)
        return sums.reshape(len(sums), -1)

    def at(self, signs: Singles, places: Places) -> Singles:
        """(sums, places)"""
        sums = np.empty((len(self._parts), len(places[0])), np.float32)
        _sum_at(self._values, self._firsts, self._ends, signs, *places, sums)
        return sums


class Screen:
    """Tests rounded sums against a bound that is widened by the most that rounding can do."""

    def __init__(self, values: list[Singles], firsts: list[int], bound: Bound) -> None:
        """`values` and `firsts` are those of `SignedSums`."""
        rounded, steps = zip(*map(_rounded, values, [first % 4 for first in firsts]), strict=True)
        step = np.array(steps, np.float64)
        errors = step * np.array([part.shape[1] / 2 for part in values])[:, None]
        along = (np.abs(bound.directions) * errors).sum(axis=1)
        margin = np.sqrt((along**2).sum(axis=0) + (bound.costs * errors**2).sum(axis=0))
        limits = np.maximum(np.sqrt(bound.limits) - margin, 0) ** 2
        self._rounded = _in_strips(np.concatenate(rounded, axis=1).T)
        self._firsts = np.array(firsts) // 4
        self._ends = np.cumsum([0, *(part.shape[1] // 4 for part in rounded)])
        # A signed sum is -2 times (the sum of those who are flipped, less half of everyone's).
        halves = np.array([part.sum(axis=1, dtype=np.int32) for part in rounded]) / 2
        self._starts = _in_strips(single(-halves))
        self._bound = [
            np.tile(_in_strips(_in_fours(bound.directions * 2 * step)), _ABREAST),
            np.tile(_in_strips(_in_fours(bound.costs * (2 * step) ** 2)), _ABREAST),
            np.tile(_in_strips(single(limits), padding=1), _ABREAST),
        ]

    def candidates(self, batch: Batch) -> Places:
        """Every place whose exact sums reach the bound, and a few more; voxels ascend in a draw."""
        n_rows = -(-len(batch) // _ABREAST)
        passes = np.empty((len(self._rounded), n_rows, _ABREAST * STRIP), np.bool_)
        sums = _aligned((len(self._firsts), _ABREAST * n_rows, STRIP), np.float32)
        sums[:, len(batch) :] = np.nan  # never passes
        _flag_strips(  # type: ignore[call-arg]
            batch.subsets, self._rounded, self._firsts, self._ends, self._starts, *self._bound,
            passes, _aligned((_QUARTETS, 16, STRIP), np.int16), sums,
            sums.reshape(len(sums), n_rows, -1),
        )  # fmt: skip
        rows, lanes = np.divmod(np.flatnonzero(passes), STRIP)
        strips, draws = np.divmod(rows, _ABREAST * n_rows)
        return draws, strips * STRIP + lanes


def single(array: NDArray[Any]) -> Singles:
    return np.ascontiguousarray(array, np.float32)


def _rounded(values: Singles, lead: int) -> tuple[NDArray[np.int16], Singles]:
    """(voxels, people) as whole steps in whole quartets, and each voxel's step."""
    n_people = values.shape[1]
    chunks = np.maximum(np.arange(-lead, n_people, 4 * _QUARTETS), 0)
    largest = np.add.reduceat(np.abs(values), chunks, axis=1).max(axis=1)
    step = np.maximum(largest / _LARGEST_SUM, 1e-30)
    rounded = np.zeros((len(values), 4 * -(-(lead + n_people) // 4)), np.int16)
    np.rint(values / step[:, None], out=rounded[:, lead : lead + n_people], casting="unsafe")
    return rounded, step


def _in_fours(weights: NDArray[Any]) -> Singles:
    """(..., sums, voxels), with zeros for further sums."""
    *leading, n_sums, n_voxels = weights.shape
    padded = np.zeros((*leading, 4 * -(-n_sums // 4), n_voxels), np.float32)
    padded[..., :n_sums, :] = weights
    return padded


def _in_strips(array: NDArray[Any], padding: int = 0) -> NDArray[Any]:
    """(..., voxels) as (strips, ..., 64)."""
    starts = range(0, array.shape[-1], STRIP)
    strips = np.full((len(starts), *array.shape[:-1], STRIP), padding, array.dtype)
    for strip, start in zip(strips, starts, strict=True):
        part = array[..., start : start + STRIP]
        strip[..., : part.shape[-1]] = part
    return strips


def _aligned(shape: tuple[int, int, int], dtype: type[np.generic]) -> NDArray[Any]:
    """An empty array whose rows start on cache lines; a load across two lines costs double."""
    size = shape[0] * shape[1] * shape[2] * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@numba.njit(cache=True, nogil=True)
def _flag_strips(
    subsets: NDArray[np.uint8],
    rounded: NDArray[np.int16],
    firsts: NDArray[np.intp],
    ends: NDArray[np.intp],
    starts: Singles,
    directions: Singles,
    costs: Singles,
    limits: Singles,
    passes: NDArray[np.bool_],
    table: NDArray[np.int16],
    sums: Singles,
    same_sums_abreast: Singles,
) -> None:
    for strip in range(len(rounded)):
        for k in range(len(firsts)):
            for chunk in range(ends[k], ends[k + 1], _QUARTETS):
                count = min(_QUARTETS, ends[k + 1] - chunk)
                _tabulate(rounded[strip, 4 * chunk :], count, table)
                first = firsts[k] + chunk - ends[k]
                for draw in range(len(subsets)):
                    before = starts[strip, k] if chunk == ends[k] else sums[k, draw]
                    _add_rows(table, subsets[draw, first:], count, before, sums[k, draw])  # type: ignore[call-arg]
        _flag(same_sums_abreast, directions[strip], costs[strip], limits[strip], passes[strip])


@numba.njit(cache=True, nogil=True)
def _tabulate(rounded: NDArray[np.int16], count: int, table: NDArray[np.int16]) -> None:
    for quartet in range(count):
        values, rows = rounded[4 * quartet :].ravel(), table[quartet].ravel()
        for v in range(STRIP):
            a, b = values[v], values[STRIP + v]
            c, d = values[2 * STRIP + v], values[3 * STRIP + v]
            for subset in range(16):
                low = (subset & 1) * a + (subset >> 1 & 1) * b
                rows[subset * STRIP + v] = low + (subset >> 2 & 1) * c + (subset >> 3) * d


@intrinsic
def _add_rows(_: Any, table: Any, subsets: Any, count: Any, before: Any, after: Any) -> Any:
    """`after[:] = before + sum(table[q, subsets[q]] for q in range(count))`

    It is spelt out in vectors because numba would move the running sum through memory.
    """
    shorts, floats = ir.VectorType(ir.IntType(16), STRIP), ir.VectorType(ir.FloatType(), STRIP)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(place: int, element: Any) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            return builder.bitcast(array.data, element.as_pointer())

        rows, chosen = pointer(0, shorts), pointer(1, ir.IntType(8))
        total = cgutils.alloca_once_value(builder, shorts(None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            whole = loop.index.type
            subset = builder.zext(builder.load(builder.gep(chosen, [loop.index])), whole)
            row = builder.gep(rows, [builder.add(builder.mul(loop.index, whole(16)), subset)])
            builder.store(builder.add(builder.load(total), builder.load(row, align=2)), total)
        added = builder.sitofp(builder.load(total), floats)
        result = builder.fadd(builder.load(pointer(3, floats), align=4), added)
        builder.store(result, pointer(4, floats), align=4)

    return numba.void(table, subsets, count, before, after), generate


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _flag(
    sums: Singles, directions: Singles, costs: Singles, limits: Singles, passes: NDArray[np.bool_]
) -> None:
    """Four sums at a time spare most of the stores, so the weights come in whole fours."""
    last, n_voxels = len(sums) - 1, sums.shape[2]
    bound = np.zeros(n_voxels, np.float32)
    estimate = np.zeros(n_voxels, np.float32)
    for draw in range(sums.shape[1]):
        row = draw if len(limits) > 1 else 0
        for j in range(len(directions)):
            once, keep = np.float32(j == 0), np.float32(j + 1 < len(directions))
            for k in range(len(costs) // 4):
                for v in range(n_voxels):
                    along, cost = estimate[v], np.float32(0)
                    for step in range(4):
                        value = sums[min(4 * k + step, last), draw, v]
                        along += directions[j, 4 * k + step, v] * value
                        cost += costs[4 * k + step, v] * value * value
                    estimate[v] = along
                    bound[v] += once * cost
            for v in range(n_voxels):
                total = bound[v] + estimate[v] * estimate[v]
                passes[draw, v] = total >= limits[row, v]
                bound[v], estimate[v] = keep * total, 0


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _sum_at(
    values: Singles,
    firsts: NDArray[np.intp],
    ends: NDArray[np.intp],
    signs: Singles,
    draws: NDArray[np.intp],
    voxels: NDArray[np.intp],
    sums: Singles,
) -> None:
    for place in range(len(draws)):
        for k in range(len(firsts)):
            own = values[voxels[place], ends[k] : ends[k + 1]]
            flips = signs[draws[place], firsts[k] :]
            total = np.float32(0)
            for person in range(len(own)):
                total += own[person] * flips[person]
            sums[k, place] = total
