"""The group step: maps, corrected p-values and cluster tables for each contrast and term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.mask import write_group_mask
from pstop.analyses.group.maths.design import DesignError, GroupDesign, Term
from pstop.analyses.group.maths.inference import Search, infer
from pstop.analyses.group.maths.study_wide import Null
from pstop.analyses.group.methods import describe_group_tests
from pstop.analyses.group.primary import (
    check_primary_terms,
    is_primary,
    mapped_contrasts,
    mapped_terms,
)
from pstop.analyses.group.results import (
    COLUMNS,
    PEAK_COLUMNS,
    TermResult,
    cluster_columns,
    power_note,
)
from pstop.analyses.group.sidecars import map_intent, map_sidecar
from pstop.analyses.group.stored_nulls import encode_nulls, nulls_path
from pstop.analyses.group.summary import GroupSummary, TermSummary
from pstop.common.threads import worker_threads
from pstop.study.cohort import Cohort, load_cohort
from pstop.study.job import Job
from pstop.study.maps import ParticipantMaps
from pstop.study.study import Visit


@dataclass
class _Findings:
    """What is kept of each test once its maps are written."""

    tests: list[TermSummary] = field(default_factory=list)
    clusters: list[pd.DataFrame] = field(default_factory=list)
    peaks: list[pd.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    nulls: dict[int, tuple[Null, ...]] = field(default_factory=dict)  # by place among `tests`


def infer_group_maps(job: Job, visits: Sequence[Visit]) -> None:
    cohort = load_cohort(job.study, visits, imaging=True)
    findings = _Findings()
    designs = _designs(cohort, findings.notes)
    search = Search.of(write_group_mask(job, cohort), job.study.settings.group)
    with worker_threads(job.resources) as pool:
        loader = Loader(pool, job.resources, job.study.outputs.image("mask").parent, job.progress)
        for contrast, design in designs.items():
            terms, notes = mapped_terms(job.study.settings, contrast, design), findings.notes
            if not terms:
                continue
            for result in infer_contrast(cohort, contrast, design, terms, search, loader, notes):
                _write_maps(job, result, loader)
                primary = is_primary(job.study.settings, contrast, result.inference.term)
                if primary:
                    findings.nulls[len(findings.tests)] = result.inference.nulls
                findings.tests.append(result.summary(is_primary=primary))
                findings.clusters.append(result.clusters().assign(score=result.cluster_scores()))
                findings.peaks.append(result.peaks)
    columns = cluster_columns(search)
    # The ROI step makes clusters.tsv of these two, once it has the other primary tests.
    _write_table(job, "map_clusters", findings.clusters, [*columns, "score"])
    job.writer.write_bytes(nulls_path(job.study.outputs), encode_nulls(findings.nulls))
    _write_table(job, "peaks", findings.peaks, PEAK_COLUMNS)
    summary = _summarise(cohort, search, findings)
    job.writer.write_json(job.study.outputs.summary("group"), summary.model_dump(mode="json"))


def _designs(cohort: Cohort, notes: list[str]) -> dict[str, GroupDesign]:
    """A design that fails for the whole cohort is an error; for one contrast, a note."""
    settings, designer = cohort.study.settings, Designer(cohort)
    check_primary_terms(settings.group.named_tests, designer.design(list(cohort.members)))
    designs = {}
    for contrast in mapped_contrasts(settings):
        try:
            designs[contrast] = designer.design(cohort.ids_with(contrast))
        except DesignError as error:
            notes.append(f"{contrast} was not tested, as too few participants have it. {error}")
    return designs


def infer_contrast(
    maps: ParticipantMaps,
    contrast: str,
    design: GroupDesign,
    terms: Sequence[Term],
    search: Search,
    loader: Loader,
    notes: list[str] | None = None,
) -> Iterator[TermResult]:
    """Test terms of one contrast. One that cannot be tested goes into `notes`, or else raises."""

    def read(person: str, stat: str) -> NDArray[np.float32]:
        return np.asarray(maps.read_person(person, [contrast], search.elements, stat)[0])

    with loader.sample(contrast, read, design, len(search.elements), search.settings) as sample:
        for term in terms:
            try:
                found = infer(sample, term, search, loader.workers(f"{contrast}: {term.name}"))
            except DesignError as error:
                if notes is None:
                    raise
                notes.append(f"{contrast}, term {term.name}, was not tested. {error}")
                continue
            yield TermResult(contrast, design, found, search)


def _write_maps(job: Job, result: TermResult, loader: Loader) -> None:
    outputs, maps = job.study.outputs, result.maps()
    test = {"contrast": result.contrast, "term": result.inference.term.label}
    paths = {name: outputs.image("statmap", **test, stat=name) for name in maps} | {
        "thresholded": outputs.image("statmap", **test, stat="z", desc="thresholded"),
        "clusters": outputs.image("dseg", **test),
    }

    def write(name: str) -> None:
        space, path = result.search.elements.space, paths[name]
        job.writer.write_bytes(path, space.encode_statistic(maps[name], map_intent(result, name)))
        sidecar = path.with_name(f"{path.name.partition('.')[0]}.json")
        job.writer.write_json(sidecar, map_sidecar(job.study, result, name))

    list(loader.pool.map(write, maps))


def _write_table(job: Job, name: str, parts: list[pd.DataFrame], columns: list[str]) -> None:
    table = pd.concat(parts) if parts else pd.DataFrame(columns=columns)
    job.writer.write_table(job.study.outputs.table(name), table, COLUMNS)


def _summarise(cohort: Cohort, search: Search, findings: _Findings) -> GroupSummary:
    settings, space = search.settings, cohort.space
    notes = findings.notes + [power_note(test, settings.fwe) for test in findings.tests]
    if not space.label_source:
        notes.append(f"Peaks have no anatomical labels: {cohort.study.space} is not MNI space.")
    asked = cohort.study.settings.group
    if "correction" in asked.model_fields_set and asked.correction != settings.correction:
        notes.append(
            f"Regions form no clusters, so {settings.correction} replaced the correction "
            f"{asked.correction}."
        )
    methods, references = describe_group_tests(settings, findings.tests, cohort.levels, space)
    return GroupSummary(
        **settings.model_dump(include=set(GroupSummary.model_fields) - {"levels", "primary"}),
        primary=tuple((test.contrast, test.term) for test in findings.tests if test.is_primary),
        primary_is_default=settings.primary is None,
        search_mask=settings.mask_name,
        n_blocks=max((test.n_blocks or 0 for test in findings.tests), default=0) or None,
        n_voxels=len(search.elements),
        voxel_volume_ul=space.unit_volume,
        group_column=cohort.column if cohort.levels else None,
        levels=cohort.levels,
        atlas=space.label_source,
        tests=tuple(findings.tests),
        notes=tuple(dict.fromkeys(filter(None, notes))),
        methods=methods,
        references=references,
    )
