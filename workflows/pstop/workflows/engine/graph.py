"""The Nipype workflow: a node for each stage, which hands on the visits that came through it."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pstop.workflows.engine.imports import postponed
from pstop.workflows.engine.stages import Stage

# Without these, importing Nipype and running an interface contact its telemetry server.
os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")

with postponed("scipy.io"):  # a third of Nipype's import, for reading SPM's files
    from nipype import Node, Workflow, logging
    from nipype.interfaces.base import DynamicTraitedSpec, SimpleInterface, TraitedSpec, traits
    from nipype.pipeline.plugins.base import PluginBase

RunStage = Callable[[str, list[str]], list[str]]  # a stage's name and visits, to those it finished


@dataclass
class _Session:
    run_stage: RunStage
    error: BaseException | None = None


# Nipype copies and pickles its nodes, so they cannot hold the worker processes themselves.
_session: ContextVar[_Session] = ContextVar("session")


class _Inputs(DynamicTraitedSpec):  # type: ignore[misc]
    stage = traits.Str(mandatory=True, desc="the stage's name")


class _Outputs(TraitedSpec):  # type: ignore[misc]
    visits = traits.List(traits.Str, desc="the visits for which the stage is done")


class StageInterface(SimpleInterface):  # type: ignore[misc]
    """Runs a stage for the visits that all of its other inputs have in common."""

    input_spec = _Inputs
    output_spec = _Outputs
    _always_run = True  # Nipype's cache misses changed code and deleted outputs; records do not

    def __init__(self, stage: str, sources: Sequence[str]) -> None:
        super().__init__(stage=stage)
        self._sources = tuple(sources)
        for source in sources:
            self.inputs.add_trait(source, traits.List(traits.Str))
            setattr(self.inputs, source, [])

    def _run_interface(self, runtime: Any) -> Any:
        runtime.environ = {}  # or Nipype would save every variable, tokens included
        common = set.intersection(*(set(getattr(self.inputs, name)) for name in self._sources))
        session = _session.get()
        try:
            self._results["visits"] = session.run_stage(self.inputs.stage, sorted(common))
        except BaseException as error:  # Nipype keeps only its text, even for Ctrl-C
            session.error = error
            raise
        return runtime


class InOrderPlugin(PluginBase):  # type: ignore[misc]
    """Runs one node at a time, since each stage spreads itself over the cores."""

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        nodes = {node.name: node for node in graph}
        for name in self.plugin_args["order"]:
            nodes[name].run(updatehash=updatehash)


def build_workflow(stages: Sequence[Stage], visits: Sequence[str], work_dir: Path) -> Workflow:
    workflow = Workflow("pstop", base_dir=str(work_dir))
    workflow.config["execution"].update(create_report=False, write_provenance=False)
    nodes: dict[str, Node] = {}
    for stage in stages:
        earlier = [source.name for source in stage.after if source.name in nodes]
        node = nodes[stage.name] = Node(StageInterface(stage.name, ["study", *earlier]), stage.name)
        node.inputs.study = list(visits)
        workflow.add_nodes([node])
        for name in earlier:
            workflow.connect(nodes[name], "visits", node, name)
    return workflow


def run_workflow(
    stages: Sequence[Stage], visits: Sequence[str], work_dir: Path, run_stage: RunStage
) -> None:
    """Run the stages in the order given, and raise whatever `run_stage` raises."""
    for logger in logging.loggers.values():
        logger.disabled = True
    session = _Session(run_stage)
    _session.set(session)
    plugin = InOrderPlugin({"order": [stage.name for stage in stages]})
    try:
        build_workflow(stages, visits, work_dir).run(plugin)
    except Exception as error:
        raise session.error or error from None
