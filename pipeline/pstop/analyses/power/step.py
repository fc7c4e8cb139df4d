"""`pstop power`: what a design or a dataset's events can detect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pstop.analyses.first_level.maths.design import trial_duration
from pstop.analyses.power.jitter import compare_jitter
from pstop.analyses.power.maths.curves import COLUMNS, PowerTables, assumed_effects, power_tables
from pstop.analyses.power.maths.efficiency import Precision, Scan, scan_precision
from pstop.analyses.power.maths.search import search_schedule
from pstop.analyses.power.noise import with_measured_noise
from pstop.analyses.power.planned_events import require_replaceable, write_orders
from pstop.analyses.power.report.text import (
    PAPERS_CAUTION,
    describe_design,
    describe_noise,
    power_text,
)
from pstop.analyses.power.scans import (
    find_events,
    has_timing,
    planned_scan,
    recorded_scans,
    simulated_frame,
)
from pstop.analyses.simulation.maths.schedule import trial_schedule
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.metadata import Timing
from pstop.study.provenance import require_own_folder
from pstop.study.study import Visit

_USED_TABLES = {"power", "learner", "first_level", "confounds"}


@dataclass(frozen=True)
class PowerAnalysis:
    """Efficiency and power for `random` and `searched` orders, or for the `given` events."""

    designs: dict[str, PowerTables]
    orders: tuple[pd.DataFrame, ...]  # what the search found: `run onset is_stop`
    assumptions: tuple[str, ...]
    settings: Settings  # with any measured noise filled in
    jitter: pd.DataFrame  # what longer waits would do to a planned design; empty for events

    @property
    def contrasts(self) -> pd.DataFrame:
        """A row per design and contrast: efficiency, standard error and the sample needed."""
        return _stacked({name: tables.contrasts for name, tables in self.designs.items()})

    @property
    def curves(self) -> pd.DataFrame:
        """A row per design, contrast and sample size: power and the detectable effect."""
        return _stacked({name: tables.curves for name, tables in self.designs.items()})

    def __repr__(self) -> str:
        return power_text(self.designs, self.assumptions, self.settings.power, self.jitter)


def run_power(
    settings: Settings,
    resources: Resources,
    *,
    out_dir: Path | None = None,
    events: Path | None = None,
    task: str | None = None,
    noise_from: Path | None = None,
    progress: Progress = no_progress,
) -> str:
    """The analysis as text to print. With `out_dir`, its tables, page and orders are written."""
    if out_dir:
        require_own_folder(out_dir)
    if settings.power.search:
        if not out_dir:
            raise InputError("The search writes events files, so give an output folder.")
        require_replaceable(out_dir / "events")
    analysis = analyse_power(
        settings,
        resources,
        events=events,
        task=task,
        noise_from=noise_from,
        out_dir=out_dir,
        progress=progress,
    )
    return "\n".join([repr(analysis), *(_write(analysis, out_dir) if out_dir else ())])


def analyse_power(
    settings: Settings,
    resources: Resources,
    *,
    events: Path | None = None,
    task: str | None = None,
    noise_from: Path | None = None,
    out_dir: Path | None = None,
    progress: Progress = no_progress,
) -> PowerAnalysis:
    """`out_dir` is only checked, so that it does not lie in the dataset."""
    assumed_effects(settings)
    if events and settings.power.search:
        raise InputError("The search plans a new design from [power]; drop --events or --search.")
    if task and not events:
        raise InputError("--task chooses among a dataset's tasks; give the dataset with --events.")
    source = "assumed"
    if noise_from:
        settings, source = with_measured_noise(settings, noise_from)
    orders: tuple[pd.DataFrame, ...] = ()
    jitter = pd.DataFrame()
    notes = [PAPERS_CAUTION] if settings.first_level.design == "papers" else []
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        if events:
            visits = find_events(events, settings, task, out_dir)
            samples = {"given": _given(events, visits, settings, progress)}
            notes += _timing_notes(visits, settings)
        else:
            orders = _search(settings, resources.n_cpus, progress) if settings.power.search else ()
            samples = _planned(settings, orders, progress)
            jitter = compare_jitter(settings)
    designs = {name: power_tables(sample, settings) for name, sample in samples.items()}
    sizes = [each.size for each in next(iter(samples.values()))]
    assumptions = (describe_design(sizes, events), *notes, describe_noise(settings.power, source))
    return PowerAnalysis(designs, orders, assumptions, settings, jitter)


def _planned(
    settings: Settings, orders: tuple[pd.DataFrame, ...], progress: Progress
) -> dict[str, list[Precision]]:
    """Searched orders are judged on participants whom the search never saw."""
    power, rng = settings.power, np.random.default_rng(settings.power.seed)

    def assess(schedule_of: Callable[[int], pd.DataFrame]) -> list[Precision]:
        sample = []
        for person in range(power.participants):
            sample.append(_precision(planned_scan(schedule_of(person), settings, rng), settings))
            progress("Building designs", len(sample), power.participants)
        return sample

    samples = {"random": assess(lambda _: trial_schedule(power, rng=rng))}
    if orders:
        samples["searched"] = assess(lambda person: orders[person % len(orders)])
    return samples


def _given(
    events: Path, visits: tuple[Visit, ...], settings: Settings, progress: Progress
) -> list[Precision]:
    scans = recorded_scans(visits, settings, np.random.default_rng(settings.power.seed), progress)
    sample = []
    for visit, scan in scans:
        try:
            sample.append(_precision(scan, settings))
        except InputError as error:
            raise InputError(f"{visit.runs[0].events}: {error}") from None
    if not sample:
        raise InputError(
            f"Nobody in {events} has trials and passes the rules under [exclude]. "
            "Loosen those rules, or give other events."
        )
    return sample


def _timing_notes(visits: tuple[Visit, ...], settings: Settings) -> list[str]:
    if "repetition_time" in settings.power.model_fields_set or has_timing(visits[0].runs[0]):
        return []
    return ["No sidecar gives the TR, so it is assumed; state it with --repetition-time."]


def _precision(scan: Scan, settings: Settings) -> Precision:
    power = settings.power
    return scan_precision(scan, settings.first_level, power.noise_ar, power.noise_ma)


def _search(settings: Settings, n_cpus: int, progress: Progress) -> tuple[pd.DataFrame, ...]:
    from joblib import Parallel, delayed, parallel_config  # only a search pays for the import

    power, rng = settings.power, np.random.default_rng([settings.power.seed, 1])
    drift_only = settings.confounds.model_copy(update={"motion": 0, "acompcor": 0, "columns": ()})
    frame = simulated_frame("1", power.n_volumes, Timing(power.repetition_time, 0), drift_only, rng)
    duration = trial_duration(settings.first_level, power.trial_duration)
    search, workers = partial(search_schedule, settings, frame, duration), min(n_cpus, power.orders)
    orders = []
    progress("Searching orders", 0, power.orders)
    # The search holds Python's lock, so several orders need processes. Unlike the standard
    # library's, joblib's need no main guard in a user's script.
    searches = (delayed(search)(stream) for stream in rng.spawn(power.orders))
    with parallel_config("loky", inner_max_num_threads=1):
        for order in Parallel(workers, return_as="generator")(searches):
            orders.append(order)
            progress("Searching orders", len(orders), power.orders)
    return tuple(orders)


def _write(analysis: PowerAnalysis, out_dir: Path) -> list[str]:
    # Matplotlib is slow to import, and the text alone does not need it.
    from pstop.analyses.power.report.section import power_section
    from pstop.report.standalone import write_results

    settings = analysis.settings
    page = write_results(
        out_dir,
        "power",
        {"contrasts": analysis.contrasts, "curves": analysis.curves},
        COLUMNS,
        settings.model_dump(mode="json", include=_USED_TABLES),
        lambda: power_section(
            analysis.designs, analysis.assumptions, settings.power, analysis.jitter
        ),
    )
    lines = ["", f"Curves and tables: {page}"]
    if analysis.orders:
        write_orders(out_dir / "events", analysis.orders, settings.power)
        lines.append(f"Searched orders: {out_dir / 'events'}")
    return lines


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["design"]).reset_index("design").reset_index(drop=True)
