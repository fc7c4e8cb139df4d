"""Participants' maps as the group analyses read them, from a finished fit or from a caller."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from pstop.common.arrays import Singles
from pstop.errors import InputError
from pstop.spaces.base import Elements, Source, Space, common_space
from pstop.spaces.kinds import space_of
from pstop.study.people import participant_id

ByPerson = Mapping[str, Source]


class ParticipantMaps(Protocol):
    @property
    def space(self) -> Space: ...

    def ids_with(self, contrast: str) -> list[str]: ...

    def read_person(
        self, person: str, contrasts: Sequence[str], elements: Elements, stat: str = "effect"
    ) -> Singles:
        """Effects or their variances as (contrasts, elements); NaN where the person has none."""


class GivenMaps:
    """Maps by contrast and person, in memory or as paths. Ids count with or without `sub-`."""

    def __init__(
        self,
        effects: Mapping[str, ByPerson],
        variances: Mapping[str, ByPerson] | None = None,
        *,
        space: str | None,
        surfaces: Sequence[str | Path] | None = None,
        zero_is_missing: bool = True,
        refuses_blank: bool = False,
    ) -> None:
        self._maps = {
            stat: {contrast: _by_id(maps) for contrast, maps in given.items()}
            for stat, given in (("effect", effects), ("variance", variances or {}))
        }
        self._zero_is_missing, self._refuses_blank = zero_is_missing, refuses_blank
        self.ids = sorted(set().union(*self._maps["effect"].values()))
        self._space_name, self._surfaces = space, surfaces

    @cached_property
    def space(self) -> Space:
        sources = {
            _named(person, contrast, stat): source
            for stat, by_contrast in self._maps.items()
            for contrast, maps in by_contrast.items()
            for person, source in sorted(maps.items())
        }
        if not sources:
            raise InputError("There are no maps. Give a dict from participant_id to a map.")
        space = common_space(
            {what: space_of(s, self._space_name, what) for what, s in sources.items()}
        )
        return space.with_meshes(self._surfaces, is_standard=True) if self._surfaces else space

    def ids_with(self, contrast: str) -> list[str]:
        return list(self._maps["effect"][contrast])

    def elements(self, mask: Source | None) -> Elements:
        return Elements(self.space, self.space.given_mask(mask, "The mask"))

    def read_person(
        self, person: str, contrasts: Sequence[str], elements: Elements, stat: str = "effect"
    ) -> Singles:
        rows = np.full((len(contrasts), len(elements)), np.nan, np.float32)
        for row, contrast in zip(rows, contrasts, strict=True):
            if person not in self._maps["effect"][contrast]:
                continue
            what = _named(person, contrast, stat)
            if person not in self._maps[stat][contrast]:
                raise InputError(f"{what} is missing. Add it, or remove the effect map.")
            whole = self.space.read_map(self._maps[stat][contrast][person], what)
            own = elements.take(whole)
            is_known = np.isfinite(own) & (own != 0 if self._zero_is_missing else True)
            # Lacking all of a small mask is ordinary missing data; a blank image is a failed fit.
            if self._refuses_blank and not is_known.any() and not (np.abs(whole) > 0).any():
                raise InputError(f"{what} is blank. Replace or remove it.")
            np.copyto(row, own, where=is_known)
        return rows


def _named(person: str, contrast: str, stat: str) -> str:
    return f"The {stat if contrast == 'map' or stat == 'variance' else contrast} map of {person}"


def _by_id(maps: ByPerson) -> dict[str, Source]:
    if not isinstance(maps, Mapping):
        raise InputError("Give the maps as a dict from participant_id to an image or a path.")
    by_id = {participant_id(label): source for label, source in maps.items()}
    if len(by_id) < len(maps):
        raise InputError("Two maps are for the same participant. Give one map per person.")
    return by_id
