"""Nipype workflows that write what the command line would, and run under any plugin."""

from collections.abc import Sequence
from pathlib import Path

from pstop.config.load import load_settings, presets
from pstop.errors import InputError
from pstop.study.study import Study, Visit
from pstop.workflows.engine.plans import Request, plan_level
from pstop.workflows.engine.stages import FIT, GROUP_STAGES, REPORT, TRIALS, Stage, configured
from pstop.workflows.interfaces import FirstLevel, TrialTable, group_interface

# isort: split
from nipype import IdentityInterface, Node, Workflow  # only now that telemetry is off

PathLike = str | Path

_FIT_OUTPUTS = ("effect_maps", "variance_maps", "z_maps", "mask", "summary")
_GROUP_INPUTS = (
    "bids_dir", "out_dir", "config", "derivatives", "participants", "sessions", "task", "space",
    "atlas", "analysis", "participant_files",
)  # fmt: skip


def init_participant_wf(
    bids_dir: PathLike,
    out_dir: PathLike,
    participant: str,
    config: PathLike | Sequence[PathLike] = (),
    *,
    derivatives: PathLike | None = None,
    session: str | None = None,
    task: str | None = None,
    space: str | None = None,
    atlas: str | None = None,
    name: str | None = None,
) -> Workflow:
    """A workflow for one participant's trial table and first-level maps.

    Parameters
    ----------
    bids_dir, out_dir
        The raw dataset, and the folder for results. Nothing is written until the workflow runs.
    participant
        The label, with or without ``sub-``.
    config
        Presets and TOML files; a later one overrides an earlier one.
    derivatives, session, task, space, atlas
        As the command line's options. A participant with several sessions needs `session`.
    name
        The workflow's name; by default as in ``sub_01_wf``.

    Returns
    -------
    Workflow
        Its ``inputnode`` holds ``events_files``, ``bold_files``, ``mask_files`` and
        ``confounds_files``, which go to the nodes ``trials`` and ``first_level``. Its
        ``outputnode`` has ``trials``, ``effect_maps``, ``variance_maps``, ``z_maps``, ``mask``
        and ``summary``.
    """
    request = Request(
        "participant",
        Path(bids_dir).resolve(),
        Path(out_dir).resolve(),
        _anchored(config),
        derivatives=Path(derivatives).resolve() if derivatives else None,
        participants=(participant,),
        sessions=(session,) if session else (),
        task=task,
        space=space,
        atlas=atlas,
    )
    study_state = plan_level(request).study_state
    if len(visits := study_state.visits) != 1:
        problem = "has several sessions. Give `session`, and make a workflow for each."
        raise InputError(f"{participant} {problem if visits else 'is under exclude.participants.'}")
    label = "".join(letter if letter.isalnum() else "_" for letter in visits[0].name)
    return visit_workflow(name or f"{label}_wf", (study_state.study, visits[0]))


def init_group_wf(
    bids_dir: PathLike,
    out_dir: PathLike,
    config: PathLike | Sequence[PathLike] = (),
    *,
    derivatives: PathLike | None = None,
    participants: Sequence[str] = (),
    sessions: Sequence[str] = (),
    task: str | None = None,
    space: str | None = None,
    atlas: str | None = None,
    analysis: str | None = None,
    name: str = "group_wf",
) -> Workflow:
    """A workflow for the group's results and report, with the prediction if an outcome is set.

    Parameters
    ----------
    bids_dir, out_dir
        The raw dataset, and the folder that will hold the participants' results when this runs.
    config
        Presets and TOML files; a later one overrides an earlier one.
    derivatives, participants, sessions, task, space, atlas, analysis
        As the command line's options.
    name
        The workflow's name.

    Returns
    -------
    Workflow
        Its ``inputnode`` holds these arguments, and waits for whatever is connected to
        ``participant_files``. Its ``outputnode`` has ``report``, and each step's files, as in
        ``maps_files``.
    """
    sources = _anchored(config)
    workflow = group_workflow(name, configured(GROUP_STAGES, load_settings(sources)))
    folders = {"bids_dir": bids_dir, "out_dir": out_dir, "derivatives": derivatives}
    values = {key: str(Path(path).resolve()) for key, path in folders.items() if path} | {
        "config": list(sources), "participants": list(participants), "sessions": list(sessions),
        "task": task, "space": space, "atlas": atlas, "analysis": analysis,
    }  # fmt: skip
    workflow.get_node("inputnode").inputs.trait_set(**{k: v for k, v in values.items() if v})
    return workflow


def visit_workflow(name: str, stored: tuple[Study, Visit] | None = None) -> Workflow:
    """The participant's graph. The command line builds it once, and runs it for every visit."""
    workflow, roles = Workflow(name), TrialTable.file_inputs | FirstLevel.file_inputs
    inputnode = Node(IdentityInterface(list(roles), mandatory_inputs=False), "inputnode")
    outputnode = Node(IdentityInterface(["trials", *_FIT_OUTPUTS], False), "outputnode")
    trials, fit = Node(TrialTable(stored), "trials"), Node(FirstLevel(stored), "first_level")
    for field, role in roles.items():
        paths = [getattr(run, role) for run in stored[1].runs] if stored else []
        setattr(inputnode.inputs, field, [str(path) for path in paths if path])
    workflow.connect(
        [
            (inputnode, trials, [(field, field) for field in TrialTable.file_inputs]),
            (inputnode, fit, [(field, field) for field in FirstLevel.file_inputs]),
            (trials, fit, [("trials", "trials")]),
            (trials, outputnode, [("trials", "trials")]),
            (fit, outputnode, [(field, field) for field in _FIT_OUTPUTS]),
        ]
    )
    return workflow


def group_workflow(name: str, stages: Sequence[Stage]) -> Workflow:
    workflow, fields = Workflow(name), [f"{stage.name}_files" for stage in stages]
    inputnode = Node(IdentityInterface(list(_GROUP_INPUTS), mandatory_inputs=False), "inputnode")
    outputnode = Node(IdentityInterface(["report", *fields], False), "outputnode")
    nodes = {stage: Node(group_interface(stage), stage.name) for stage in stages}
    for stage, node in nodes.items():
        workflow.connect([(inputnode, node, [(field, field) for field in _GROUP_INPUTS])])
        workflow.connect(node, "files", outputnode, f"{stage.name}_files")
        for earlier in filter(nodes.__contains__, stage.after):
            workflow.connect(nodes[earlier], "files", node, f"{earlier.name}_files")
    workflow.connect(nodes[REPORT], "report", outputnode, "report")
    return workflow


def level_workflow(stages: Sequence[Stage]) -> Workflow:
    """The graph of a level of the command line."""
    workflow, visits = Workflow("pstop"), visit_workflow("participant_wf")
    workflow.add_nodes([visits])
    if group_stages := [stage for stage in stages if stage not in (TRIALS, FIT)]:
        group = group_workflow("group_wf", group_stages)
        workflow.connect(visits, "outputnode.summary", group, "inputnode.participant_files")
    return workflow


def _anchored(config: PathLike | Sequence[PathLike]) -> tuple[str, ...]:
    """Nodes run in folders of their own."""
    sources = [config] if isinstance(config, str | Path) else config
    return tuple(
        str(source if str(source) in presets() else Path(source).expanduser().absolute())
        for source in sources
    )
