"""Where a prediction error's signature holds in each group: a conjunction of corrected maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.maths.clusters import label_clusters
from pstop.analyses.group.maths.design import DesignError, GroupDesign
from pstop.analyses.group.maths.inference import Inference, Search, infer
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.rois.courses import Level
from pstop.analyses.rois.maths.signatures import PARTS, SIGNATURES
from pstop.common.arrays import Flags, Singles
from pstop.common.vocabulary import as_label
from pstop.spaces.base import Elements, Roi, Space, members_by_label
from pstop.spaces.intents import LABELS
from pstop.study.cohort import Cohort
from pstop.study.job import Job
from pstop.study.maps import ParticipantMaps
from pstop.study.outputs import Outputs

COLUMNS = {
    "group": "The group; n/a where there are no groups",
    "signature": "The signature that holds in the cluster",
    "roi": "The cluster's name in the ROI tables",
    "n_voxels": "The number of voxels",
    "volume_ul": "The volume in microlitres",
    "x": "The peak's left-right position in mm",
    "y": "The peak's back-front position in mm",
    "z": "The peak's bottom-top position in mm",
    "peak_z": "The smallest |z| of the signature's parts, where that is largest",
    "p_fwe": "The largest corrected p-value of the parts there, allowing for groups and ROIs",
    "label": "The region at the peak",
}
MAX_CLUSTERS = 20  # for each group
N_SEARCHES = 2  # maps and ROIs can each earn the name, so each gets half of the error rate
_DRAWS = 1000  # enough for a yes or a no, and a small part of what the other maps take
_DRAWS_IN_TAIL = 10


@dataclass(frozen=True)
class SignatureCluster:
    level: Level
    signature: str
    region: Roi
    row: dict[str, object]  # of signature_clusters.tsv


def find_signature_clusters(
    cohort: Cohort, designer: Designer, loader: Loader, notes: list[str]
) -> list[SignatureCluster]:
    space = cohort.space
    mask = space.read_map(cohort.study.outputs.image("mask")) > 0
    having = [set(cohort.ids_with(name)) for names in PARTS.values() for name in names]
    try:
        design = designer.design(sorted(set.intersection(*having)))
        elements = Elements(space, np.ascontiguousarray(mask))
        clusters = search_signatures(cohort, design, elements, cohort.study.settings.group, loader)
    except DesignError as error:
        notes.append(f"No signature map was made. {error}")
        return []
    if any(len(own) > MAX_CLUSTERS for own in clusters):
        notes.append(f"Signature maps hold only the {MAX_CLUSTERS} largest clusters of a group.")
    return [cluster for own in clusters for cluster in own[:MAX_CLUSTERS]]


def search_signatures(
    maps: ParticipantMaps,
    design: GroupDesign,
    elements: Elements,
    settings: GroupSettings,
    loader: Loader,
) -> list[list[SignatureCluster]]:
    """Each group's clusters, largest first, where every part survives its own correction.

    A part is tested only in groups where a signature is still possible, so most cost nothing.
    """
    levels = design.levels or (None,)
    search = Search.of(elements, _conjunction_settings(settings, len(levels)))
    parts: dict[Level, list[Inference]] = {level: [] for level in levels}
    for place, (name, contrasts) in enumerate(PARTS.items()):
        signatures = [signs for signs in SIGNATURES.values() if len(signs) > place]
        undecided = [
            level
            for level in levels
            if len(parts[level]) == place
            and any(_fits(parts[level], signs, len(elements)).any() for signs in signatures)
        ]
        if not undecided:
            break
        read = partial(_read_part, maps, contrasts, elements)
        with loader.sample(name, read, design, len(elements), search.settings) as sample:
            for level in undecided:
                term = design.terms[0] if level is None else design.group_mean(level)
                parts[level].append(infer(sample, term, search, loader.workers("Signatures")))
    return [_clusters(level, levels, parts[level], search) for level in levels]


def write_signature_maps(
    job: Job, space: Space, levels: Sequence[Level], clusters: Sequence[SignatureCluster]
) -> None:
    codes = {name: code for code, name in enumerate(SIGNATURES, start=1)}
    for level in levels:
        labels = np.zeros(space.shape, np.int32)
        for cluster in clusters:
            if cluster.level == level:
                labels.flat[cluster.region.members] = codes[cluster.signature]
        path = signature_map_path(job.study.outputs, level, levels)
        job.writer.write_bytes(path, space.encode_statistic(labels, LABELS))
        about = f"Where each signature holds in {level or 'the whole sample'}"
        sidecar = {"Description": about, "Levels": {str(c): name for name, c in codes.items()}}
        job.writer.write_json(path.with_name(f"{path.name.partition('.')[0]}.json"), sidecar)
    table = pd.DataFrame([cluster.row for cluster in clusters], columns=list(COLUMNS))
    job.writer.write_table(job.study.outputs.table("signature_clusters"), table, COLUMNS)


def signatures_in_clusters(
    regions: Sequence[Roi], clusters: Sequence[SignatureCluster]
) -> pd.DataFrame:
    """A row for each signature that holds somewhere within a region."""
    rows = [
        (region.name, cluster.level, cluster.signature)
        for region in regions
        for cluster in clusters
        if np.isin(cluster.region.members, region.members).any()
    ]
    return pd.DataFrame(rows, columns=["roi", "group", "signature"])


def signature_map_path(outputs: Outputs, level: Level, levels: Sequence[Level]) -> Path:
    return outputs.image("dseg", group=_group_label(level, levels), desc="signature")


def _group_label(level: Level, levels: Sequence[Level]) -> str:
    """A group in file names. Where names would clash or vanish there, groups are numbered."""
    labels = [as_label(each or "all") for each in levels]
    are_distinct = all(labels) and len({label.casefold() for label in labels}) == len(labels)
    return labels[levels.index(level)] if are_distinct else str(levels.index(level) + 1)


def _conjunction_settings(settings: GroupSettings, n_groups: int) -> GroupSettings:
    """The groups share the error rate, and only a correction that holds that rate will do."""
    level = settings.fwe / (N_SEARCHES * n_groups)
    holds_rate = settings.correction not in ("fdr", "monte_carlo", "fixed_volume")
    changes = {
        "fwe": level,
        "correction": settings.correction if holds_rate else "cluster_size",
        "permutations": min(settings.permutations, max(_DRAWS, round(_DRAWS_IN_TAIL / level))),
        "weighting": "none",  # the mean of two slopes has no stored variance
    }
    return settings.model_copy(update=changes)


def _read_part(
    maps: ParticipantMaps, contrasts: Sequence[str], elements: Elements, person: str, stat: str
) -> Singles:
    return np.asarray(maps.read_person(person, contrasts, elements, stat).mean(axis=0))


def _fits(parts: Sequence[Inference], signs: Sequence[int], n_elements: int) -> Flags:
    """Where the parts that were tested so far survive with these signs."""
    fits = np.ones(n_elements, bool)
    for part, sign in zip(parts, signs, strict=False):
        fits &= part.survives & (sign * part.z > 0)
    return fits


def _clusters(
    level: Level, levels: Sequence[Level], parts: Sequence[Inference], search: Search
) -> list[SignatureCluster]:
    elements, space = search.elements, search.elements.space
    found = []
    for signature, signs in SIGNATURES.items():
        if len(parts) >= len(signs):
            used = parts[: len(signs)]
            weakest = np.min([np.abs(part.z) for part in used], axis=0)
            heights = np.where(_fits(used, signs, len(elements)), weakest, 0)
            for inside in members_by_label(label_clusters(heights, 0, search.neighbours)).values():
                peak = inside[heights[inside].argmax()]
                p = max(part.corrected_p[peak] for part in used) * N_SEARCHES * len(levels)
                found.append(
                    (elements.sizes[inside].sum(), signature, inside, peak, heights[peak], p)
                )
    found.sort(key=lambda each: -each[0])
    clusters = []
    for number, (size, signature, inside, peak, height, p) in enumerate(found, start=1):
        name = f"signature_{_group_label(level, levels)}_{number}"
        position = space.positions(elements.members[[peak]])
        x, y, z = position[0].round(2).tolist()
        definition = f"a cluster of the {signature} signature" + (f" in {level}" if level else "")
        region = Roi(name, definition, elements.members[inside], (x, y, z), is_independent=False)
        label = space.labels(elements.members[[peak]], position)[0]
        volume = size * (space.unit_volume or np.nan)
        cells = (level, signature, name, len(inside), volume, x, y, z, height, p, label)
        clusters.append(
            SignatureCluster(level, signature, region, dict(zip(COLUMNS, cells, strict=True)))
        )
    return clusters
