"""Nipype interfaces for each step of the analysis.

On its own, an interface writes into its node's folder. In the workflows of `pipelines`, it writes
into the output folder, and does nothing where the results there are up to date.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pstop.common.allocation import available_resources
from pstop.common.progress import no_progress
from pstop.common.resources import Resources
from pstop.common.writer import Writer
from pstop.config.load import load_settings
from pstop.errors import InputError
from pstop.study.job import Job
from pstop.study.records import StageLog
from pstop.study.study import Study, Visit
from pstop.workflows.engine import given_files, stages
from pstop.workflows.engine.failures import RunFailed
from pstop.workflows.engine.folder import fitted_grids, open_output
from pstop.workflows.engine.group_level import finish_group, group_lock, group_task
from pstop.workflows.engine.imports import load
from pstop.workflows.engine.plans import Request, plan_level
from pstop.workflows.engine.pool import Task
from pstop.workflows.engine.recipes import recipe
from pstop.workflows.engine.stages import Stage
from pstop.workflows.engine.state import StudyState, stage_log_of
from pstop.workflows.engine.tasks import VisitTask
from pstop.workflows.engine.threads import limit_threads

# Without these, importing Nipype and making an interface contact its telemetry server.
os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")

from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    Directory,
    File,
    InputMultiObject,
    SimpleInterface,
    TraitedSpec,
    traits,
)


class _Inputs(BaseInterfaceInputSpec):  # type: ignore[misc]
    config = InputMultiObject(
        traits.Either(traits.Str, File), desc="presets and TOML files, by full path; later ones win"
    )
    num_threads = traits.Range(low=1, value=1, usedefault=True, nohash=True, desc="cores to use")
    mem_gb = traits.Float(4.0, usedefault=True, nohash=True, desc="memory to use")
    results_version = traits.Int(desc="set by pstop, so that Nipype's cache follows it")


class _Step(SimpleInterface):  # type: ignore[misc]
    stage: Stage

    def __init__(self, **inputs: Any) -> None:
        super().__init__(**inputs)
        self.inputs.results_version = self.stage.results_version

    def _run_interface(self, runtime: Any) -> Any:
        runtime.environ = {}  # or Nipype would save every variable, tokens included
        with _own_threads():
            resources = available_resources(self.inputs.num_threads, self.inputs.mem_gb)
            self._run(Path(runtime.cwd), resources)
        return runtime

    def _run(self, folder: Path, resources: Resources) -> None:
        raise NotImplementedError

    def _given(self, name: str) -> list[str]:
        return list(getattr(self.inputs, name) or ())


class VisitStep(_Step):
    """A step for one participant. Given a study and a visit, it writes into their folder."""

    file_inputs: dict[str, str]  # each input that lists the runs' files, and its field of `Run`

    def __init__(self, stored: tuple[Study, Visit] | None = None, **inputs: Any) -> None:
        super().__init__(**inputs)
        self._stored = stored
        self._always_run = stored is not None  # the records then tell whether work is needed

    def task(self, study: Study, visit: Visit, resources: Resources) -> VisitTask:
        """This interface's work, which a process can do without importing Nipype."""
        return VisitTask(self.stage, study, visit, self._with_inputs(visit, Path.cwd()), resources)

    def _check_mandatory_inputs(self) -> None:
        if not self._stored:  # in a study, absent files are an exclusion and no error
            super()._check_mandatory_inputs()

    def _with_inputs(self, visit: Visit, folder: Path) -> Visit:
        for name, role in self.file_inputs.items():
            visit = given_files.with_files(visit, role, name, self._given(name))
        return visit

    def _run(self, folder: Path, resources: Resources) -> None:
        config = self._given("config")
        if self._stored:
            study, visit = self._stored
            study = replace(study, settings=load_settings(config)) if config else study
            study = open_output(study, fits=True)
            _do(replace(self.task(study, visit, resources), recipe=recipe(folder, visit)))
            files = stage_log_of(study, self.stage, visit).files()
        else:
            study, visit = self._alone(folder, config)
            job = Job(study, resources)
            limit_threads(1)
            load(self.stage.step)(job, self._with_inputs(visit, folder))
            files = sorted(job.writer.written)
        self._results = self._outputs_in(study, visit, files)

    def _alone(self, folder: Path, config: list[str]) -> tuple[Study, Visit]:
        raise NotImplementedError

    def _outputs_in(self, study: Study, visit: Visit, files: list[Path]) -> dict[str, Any]:
        raise NotImplementedError


class _TrialTableInputs(_Inputs):
    events_files = InputMultiObject(File, mandatory=True, desc="one for each run, in order")


class _TrialTableOutputs(TraitedSpec):  # type: ignore[misc]
    trials = File(desc="a row for each trial, with its outcome and beliefs")
    summary = File(desc="how the events were read, and any exclusions")


class TrialTable(VisitStep):
    """Read one participant's events, and add the learner's beliefs.

    The outputs are `trials`, a TSV file with a row for each trial and times in seconds, and
    `summary`.

    Parameters
    ----------
    events_files : list of paths
        One for each run, in order.
    config : list of str, optional
        Presets and TOML files, by full path; a later one overrides an earlier one.
    num_threads : int
        Cores to use; 1 by default.
    mem_gb : float
        Memory to use, in GB; 4 by default.
    """

    input_spec = _TrialTableInputs
    output_spec = _TrialTableOutputs
    stage = stages.TRIALS
    file_inputs = {"events_files": "events"}  # noqa: RUF012

    def _alone(self, folder: Path, config: list[str]) -> tuple[Study, Visit]:
        return given_files.study_of_events(folder, self._given("events_files"), config)

    def _outputs_in(self, study: Study, visit: Visit, files: list[Path]) -> dict[str, Any]:
        outputs = study.outputs_of(visit)
        if not self._stored:
            spare = given_files.spare_summary(outputs.trials)
            Writer().write_bytes(spare, outputs.trials_summary.read_bytes())
        return {"trials": str(outputs.trials), "summary": str(outputs.trials_summary)}


class _FirstLevelInputs(_Inputs):
    trials = File(mandatory=True, desc="the output of TrialTable")
    bold_files = InputMultiObject(File, mandatory=True, desc="one for each run, in order")
    mask_files = InputMultiObject(File, desc="the runs' brain masks")
    confounds_files = InputMultiObject(File, desc="fMRIPrep's confounds of each run")
    repetition_time = traits.Float(desc="in seconds; by default, from the images' sidecars")
    start_time = traits.Float(desc="of the first volume, in seconds; likewise")


class _FirstLevelOutputs(TraitedSpec):  # type: ignore[misc]
    effect_maps = traits.List(File, desc="one for each contrast, in percent signal change")
    variance_maps = traits.List(File, desc="their variances, in the same order")
    z_maps = traits.List(File, desc="their z statistics, in the same order")
    mask = File(desc="the voxels that were fitted")
    summary = File(desc="the runs, the noise, and why anything was left out")


class FirstLevel(VisitStep):
    """Fit one participant's GLMs.

    The outputs `effect_maps` (in percent of the mean), `variance_maps` and `z_maps` have a file
    for each contrast. There are also `mask` and `summary`; an excluded participant has no maps.

    Parameters
    ----------
    trials : path
        The output of `TrialTable`.
    bold_files, mask_files, confounds_files : list of paths
        Each run's series, brain mask and fMRIPrep confounds, in order.
    repetition_time, start_time : float, optional
        In seconds, unless a sidecar lies beside each image.
    config : list of str, optional
        Presets and TOML files, by full path; a later one overrides an earlier one.
    num_threads : int
        Cores to use; 1 by default.
    mem_gb : float
        Memory to use, in GB; 4 by default.
    """

    input_spec = _FirstLevelInputs
    output_spec = _FirstLevelOutputs
    stage = stages.FIT
    file_inputs = {  # noqa: RUF012
        "bold_files": "bold",
        "mask_files": "mask",
        "confounds_files": "confounds",
    }

    def task(self, study: Study, visit: Visit, resources: Resources) -> VisitTask:
        if self.inputs.trials and Path(self.inputs.trials) != study.outputs_of(visit).trials:
            raise InputError(
                f"{self.inputs.trials} is not the trial table in the output folder. To fit a table "
                "of your own, use FirstLevel outside init_participant_wf."
            )
        return super().task(study, visit, resources)

    def _with_inputs(self, visit: Visit, folder: Path) -> Visit:
        names = {"RepetitionTime": "repetition_time", "StartTime": "start_time"}
        values = {key: getattr(self.inputs, name) for key, name in names.items()}
        timing = {key: value for key, value in values.items() if isinstance(value, float)}
        return given_files.with_timing(super()._with_inputs(visit, folder), timing, folder)

    def _alone(self, folder: Path, config: list[str]) -> tuple[Study, Visit]:
        images, masks = self._given("bold_files"), self._given("mask_files")
        return given_files.study_of_images(folder, Path(self.inputs.trials), images, masks, config)

    def _outputs_in(self, study: Study, visit: Visit, files: list[Path]) -> dict[str, Any]:
        outputs = study.outputs_of(visit)
        results: dict[str, Any] = {
            f"{stat}_maps": [
                str(path)
                for path in files
                if f"_stat-{stat}_statmap" in path.name and path.suffix != ".json"
            ]
            for stat in ("effect", "variance", "z")
        }
        mask = {"mask": str(outputs.mask)} if outputs.mask in files else {}
        return results | mask | {"summary": str(outputs.fit_summary)}


class _GroupInputs(_Inputs):
    bids_dir = Directory(mandatory=True, desc="the raw dataset")
    out_dir = Directory(mandatory=True, desc="the folder with the participants' results")
    derivatives = Directory(desc="as --derivatives")
    participants = InputMultiObject(traits.Str, desc="as --participant-label")
    sessions = InputMultiObject(traits.Str, desc="as --session-label")
    task = traits.Str(desc="as --task")
    space = traits.Str(desc="as --space")
    atlas = traits.Str(desc="as --atlas")
    analysis = traits.Str(desc="as --analysis")
    participant_files = traits.Any(desc="outputs of the participants' nodes, to wait for")


for _name in (stage.name for stage in stages.GROUP_STAGES if stage != stages.REPORT):
    _GroupInputs.add_class_trait(f"{_name}_files", traits.List(File, desc=f"`files` of {_name}"))


class _GroupOutputs(TraitedSpec):  # type: ignore[misc]
    files = traits.List(File, desc="all that the step wrote, with its record")
    tables = traits.List(File, desc="its TSV files")
    maps = traits.List(File, desc="its images")
    report = File(desc="report.html, from Report")


class GroupStep(_Step):
    """A step for the whole group. Earlier steps whose files it is not given are run first.

    Give an earlier step's output `files` under its name, as in `maps_files`. The outputs are
    `files`, `tables` (TSV) and `maps`, and from `Report` also `report`.

    Parameters
    ----------
    bids_dir, out_dir : path
        The raw dataset, and the folder with the participants' results.
    derivatives, participants, sessions, task, space, atlas, analysis : optional
        As the command line's options.
    participant_files : optional
        Outputs of the participants' nodes, to wait for.
    config : list of str, optional
        Presets and TOML files, by full path; a later one overrides an earlier one.
    num_threads : int
        Cores to use; 1 by default.
    mem_gb : float
        Memory to use, in GB; 4 by default.
    """

    input_spec = _GroupInputs
    output_spec = _GroupOutputs
    _always_run = True  # Nipype's cache does not look into folders

    def __init__(self, stage: Stage | None = None, *, stored: bool = False, **inputs: Any) -> None:
        self.stage = stage or self.stage
        self._stored = stored
        super().__init__(**inputs)

    def task(self, study_state: StudyState, resources: Resources) -> Task | None:
        """This interface's work, unless it is done. A process can do it without Nipype."""
        return group_task(study_state, self.stage, resources)

    def _run(self, folder: Path, resources: Resources) -> None:
        plan = plan_level(self._request(None if self._stored else folder))
        study_state, study = plan.study_state, plan.study_state.study
        if self._stored:
            open_output(study, fits=False)
        for stage in filter(lambda stage: stage.per_visit, plan.stages):
            for visit in study_state.unfinished(stage):
                _do(VisitTask(stage, study, visit, visit, resources))
                study_state.forget(visit)
        with group_lock(study_state):
            if not self._stored:
                self._take_earlier_files(folder)
            for stage in stages.configured(self.stage.after, study.settings):
                if not stage.per_visit and (study.space or not stage.uses_images):
                    _do(group_task(study_state, stage, resources))
                    study_state.forget()
            _do(self.task(study_state, resources))
            study_state.forget()
            if self.stage == stages.REPORT:
                finish_group(study_state)
            self._results = self._outputs_in(study)

    def _request(self, results_dir: Path | None) -> Request:
        inputs, out_dir = self.inputs, Path(self.inputs.out_dir).resolve()
        has_fits = self.stage.uses_images or bool(fitted_grids(out_dir))
        return Request(
            "group" if has_fits else "behavior",
            Path(inputs.bids_dir).resolve(),
            out_dir,
            tuple(self._given("config")),
            derivatives=Path(inputs.derivatives).resolve() if inputs.derivatives else None,
            participants=tuple(self._given("participants")),
            sessions=tuple(self._given("sessions")),
            task=inputs.task or None,
            space=inputs.space or None,
            atlas=inputs.atlas or None,
            analysis=inputs.analysis or None,
            results_dir=results_dir,
        )

    def _take_earlier_files(self, folder: Path) -> None:
        for stage in filter(lambda stage: not stage.per_visit, self.stage.after):
            if files := self._given(f"{stage.name}_files"):
                record = Path(files[-1])
                StageLog(record.parents[1], record.parent, stage.name).link_into(folder)

    def _outputs_in(self, study: Study) -> dict[str, Any]:
        """The files are named where they will lie once the report is made."""
        stage_log, root = stage_log_of(study, self.stage), study.outputs.root
        paths = (*stage_log.files(), stage_log.record_file)
        files = [str(root / path.relative_to(stage_log.root)) for path in paths]
        report = {"report": str(study.outputs.report)} if self.stage == stages.REPORT else {}
        return report | {
            "files": files,
            "tables": [name for name in files if name.endswith(".tsv")],
            "maps": [name for name in files if name.endswith((".nii", ".nii.gz"))],
        }


class Exclusions(GroupStep):
    """List who and what is left out. See `GroupStep`."""

    stage = stages.EXCLUSIONS


class Behavior(GroupStep):
    """Compute behavioural measures, models and group tests. See `GroupStep`."""

    stage = stages.BEHAVIOR


class Timing(GroupStep):
    """Check the onsets against the brain's response. See `GroupStep`."""

    stage = stages.TIMING


class GroupMaps(GroupStep):
    """Make the group maps, with their clusters. See `GroupStep`."""

    stage = stages.GROUP_MAPS


class Rois(GroupStep):
    """Measure and test regions of interest. See `GroupStep`."""

    stage = stages.ROIS


class Prediction(GroupStep):
    """Predict an outcome. See `GroupStep`."""

    stage = stages.PREDICTION


class Report(GroupStep):
    """Draw the report, its figures and the quality pages. See `GroupStep`."""

    stage = stages.REPORT


def group_interface(stage: Stage) -> GroupStep:
    """The stage's interface, writing into the output folder. A stage needs no class of its own."""
    named = (kind for kind in GroupStep.__subclasses__() if kind.stage == stage)
    return next(named, GroupStep)(stage, stored=True)


def _do(task: Task | None) -> None:
    if task and (failure := task(no_progress)):
        raise InputError(failure.reason) if failure.bad_input else RunFailed(failure.reason)


@contextmanager
def _own_threads() -> Iterator[None]:
    """A step's limits must not hold for the lab's later nodes in the same process."""
    from threadpoolctl import threadpool_limits

    environment = dict(os.environ)
    try:
        with threadpool_limits():
            yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
