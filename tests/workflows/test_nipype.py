"""The interfaces and workflows, under Nipype's own plugins."""

import gzip
import os
import re
import shutil
import socket
from pathlib import Path

import nibabel as nib
import pytest

from pstop.errors import InputError
from pstop.study.metadata import read_timing
from pstop.study.study import Run
from pstop.workflows.interfaces import FirstLevel, GroupMaps, Rois, TrialTable
from pstop.workflows.pipelines import init_group_wf, init_participant_wf

# isort: split
from nipype import Function, MapNode, Node, Workflow

from tests.workflows.helpers import (
    differences,
    noted,
    only,
    remade,
    results,
    run,
    run_apart,
    settings_file,
)
from tests.workflows.pins import unpack_format_1


@pytest.fixture(autouse=True)
def _crash_files_stay_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def whole_study(bids, out, work, config=()):
    workflow = Workflow("study", base_dir=str(work))
    workflow.config["execution"].update(poll_sleep_duration=0.05)
    workflow.add_nodes([init_participant_wf(bids, out, p.name, config) for p in bids.glob("sub-*")])
    group = init_group_wf(bids, out, config)
    group.base_dir = str(work)
    group.config["execution"].update(poll_sleep_duration=0.05)
    return workflow, group


def shrink(in_file, share):
    import os

    import nibabel as nib

    image = nib.load(in_file)
    data = image.get_fdata()
    data = share * data + (1 - share) * data.mean(axis=3, keepdims=True)
    nib.Nifti1Image(data, image.affine, image.header, dtype="float32").to_filename("shrunk.nii.gz")
    return os.path.abspath("shrunk.nii.gz")  # noqa: PTH100


def test_the_graph_follows_the_stages(tmp_path):
    group = init_group_wf(tmp_path, tmp_path / "out")
    edges = {(source.name, target.name) for source, target in group._graph.edges}
    assert edges >= {("inputnode", "maps"), ("maps", "rois"), ("report", "outputnode")}
    assert ("maps", "behavior") not in edges
    assert isinstance(group.get_node("maps").interface, GroupMaps)
    assert not (tmp_path / "out").exists()


def test_linear_gives_the_command_lines_results_and_leaks_nothing(
    bids, finished, tmp_path, monkeypatch
):
    calls, out, work = [], tmp_path / "out", tmp_path / "work"
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: calls.append(1))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: calls.append(1))
    monkeypatch.setenv("LAB_TOKEN", "c0ffee-secret")
    environment = dict(os.environ)
    for workflow in whole_study(bids, out, work):
        workflow.run("Linear")
    assert dict(os.environ) == environment
    assert not calls
    made, expected = results(out), results(finished)
    assert [name for name in differences(made, expected) if "group/" not in name] == []
    assert noted(out, "report")["visits"] == ["sub-01", "sub-02", "sub-03"]
    assert remade(bids, out, "all") == set()
    assert list(work.rglob("result_first_level.pklz"))
    for path in filter(Path.is_file, work.rglob("*")):
        content = path.read_bytes()
        assert b"c0ffee" not in (gzip.decompress(content) if path.suffix == ".pklz" else content)


def test_interfaces_write_the_same_maps_into_their_nodes(bids, finished, tmp_path):
    person = bids / "derivatives" / "fmriprep" / "sub-01"
    image = shutil.copy(only(person, "*_bold.nii.gz"), tmp_path)  # without its sidecar
    trials = Node(TrialTable(events_files=[only(bids / "sub-01", "*_events.tsv")]), "trials")
    timing = read_timing(Run("1", sidecars=(only(person, "*_bold.json"),)))
    first_level = FirstLevel(
        bold_files=[image],
        mask_files=[only(person, "*_mask.nii.gz")],
        confounds_files=[only(person, "*_timeseries.tsv")],
        repetition_time=timing.repetition_time,
        start_time=timing.start_time,
        config=["default"],
    )
    workflow = Workflow("lab", base_dir=str(tmp_path))
    workflow.connect(trials, "trials", Node(first_level, "fit"), "trials")
    outputs = next(node for node in workflow.run() if node.name == "fit").result.outputs
    assert len(outputs.effect_maps) == len(outputs.z_maps) == len(outputs.variance_maps) > 10
    for path in map(Path, outputs.effect_maps + outputs.z_maps):
        assert path.is_relative_to(tmp_path / "lab" / "fit")
        assert path.read_bytes() == (finished / "sub-01" / path.name).read_bytes()
    first_level.inputs.trials = only(finished, "sub-01*_trials.tsv")
    with pytest.raises(InputError, match="Give one for each"):
        first_level.run(bold_files=[image, image])


def test_a_group_interface_runs_what_it_lacks_in_its_own_folder(bids, finished, tmp_path):
    before = results(finished)
    node = Node(Rois(bids_dir=bids, out_dir=finished), "rois", base_dir=str(tmp_path))
    assert str(tmp_path / "rois" / "group" / "rois_summary.json") in node.run().outputs.files
    assert "maps_summary.json" in noted(tmp_path / "rois", "rois")["sees"]
    assert results(finished) == before


def fit_after_own_node(bids, out, label, share):
    workflow = init_participant_wf(bids, out, label)
    inputnode, fit = workflow.get_node("inputnode"), workflow.get_node("first_level")
    own = MapNode(Function(function=shrink), "in_file", "own")
    own.inputs.share = share
    workflow.disconnect(inputnode, "bold_files", fit, "bold_files")
    workflow.connect(inputnode, "bold_files", own, "in_file")
    workflow.connect(own, "out", fit, "bold_files")
    workflow.base_dir = str(out.parent / "work")
    workflow.run()


def test_a_labs_node_before_the_fit_counts_and_is_not_pooled_with_others(bids, finished, capfd):
    effect = only(finished, "sub-01*contrast-go_stat-effect*")
    before = nib.load(effect).get_fdata()
    for label, share in (("01", 0.5), ("02", 0.5), ("03", 0.6)):
        fit_after_own_node(bids, finished, label, share)
    assert (nib.load(effect).get_fdata() * before).sum() / (before**2).sum() == pytest.approx(
        0.5, abs=0.02
    )
    assert run(bids, finished, "group") == 2
    assert re.search(r"own workflow \(Function \w+\): sub-01, sub-02\n", capfd.readouterr().err)
    assert run(bids, finished, "group", "--participant-label", "01", "02") == 0
    assert "sub-01 fit" not in remade(bids, finished, "all", "--participant-label", "01")


@pytest.mark.parametrize(
    "plugin",
    [
        pytest.param("MultiProc", marks=pytest.mark.slow),
        pytest.param("SLURM", marks=pytest.mark.slurm),
    ],
)
def test_parallel_plugins_give_the_command_lines_results(tmp_path, plugin):
    if plugin == "SLURM":
        cluster = Path(os.environ.get("SLURM_CONF", os.devnull)).read_text()
        if "ClusterName=pstop\n" not in cluster:
            pytest.skip("SLURM_CONF does not name a cluster started by .ci/slurm")
        os.environ.setdefault("LOGNAME", "pstop")  # Nipype names its jobs by it
    bids, out, local = unpack_format_1(tmp_path) / "bids", tmp_path / "nipype", tmp_path / "local"
    for folder in (*bids.glob("**/sub-0[7-9]"), *bids.glob("**/sub-1?")):
        shutil.rmtree(folder)
    config = settings_file(tmp_path, '[group]\npermutations = 99\ncontrasts = ["upe"]\ncolumn = ""')
    for workflow in whole_study(bids, out, tmp_path / "work", [config]):
        workflow.run(plugin, {"n_procs": 2, "template": "#!/bin/bash\n"})
    assert run_apart(bids, local, "all", "--config", config, "--n-cpus", 1).returncode == 0
    assert "report.html" in results(out)
    assert not differences(results(out), results(local))
