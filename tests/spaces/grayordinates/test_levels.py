"""A simulated CIFTI study through every level, and the same study with few files."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from pstop import api
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.study.discovery import find_study
from pstop.study.meshes import find_meshes
from tests.analyses.simulation.helpers import read_truth, tiny_study
from tests.spaces.grayordinates.helpers import needs_workbench, workbench
from tests.spaces.test_regions import write_regions
from tests.study.helpers import touch
from tests.workflows.helpers import run_apart, settings_file

EFFECTS = {
    "motor": {"center": (-38, -22, 56), "radius": 30, "go": 0.8, "gain_sd": 0.05},
    "deep": {"center": (26, -62, -38), "radius": 16, "go": 1, "group_gains": (1, 2)},
}
STUDY = {"participants": 24, "voxel_size": 8, "brain": "spm", "effects": EFFECTS}
SETTINGS = """
[group]
contrasts = ["go"]
permutations = 200
[rois]
motor = { center = [-38, -22, 56], radius = 15 }
cerebellum = { region = "CEREBELLUM_RIGHT" }
"""
PREDICT = """
[predict]
outcome = "group"
repeats = 1
fold_trees = 20
trees = 20
voxel_p = 0.1
categorical = ["go"]
model_based = []
"""
COMPACT = "[first_level]\ncompact = true\n"


def pstop(*arguments):
    done = run_apart(*arguments, "--n-cpus", 1)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cifti")
    bids = tiny_study(folder / "bids", space="fsLR", **STUDY)
    config = settings_file(folder, SETTINGS + PREDICT)
    pstop(bids, folder / "out", "all", "--config", config)
    return bids, folder / "out", config


def test_cifti_is_chosen_alone_or_when_asked_for_and_finds_its_meshes(tmp_path):
    func = "sub-01/ses-b/func/sub-01_ses-b_task-stop"
    anat = "derivatives/fmriprep/sub-01/ses-a/anat/sub-01_ses-a_hemi-{}_{}midthickness.surf.gii"
    series = f"derivatives/fmriprep/{func}_space-fsLR_den-91k_bold.dtseries.nii"
    kinds = ("", "space-fsLR_den-164k_", "space-fsLR_den-32k_desc-preproc_")
    touch(tmp_path, f"{func}_events.tsv", series, *(anat.format(s, k) for s in "LR" for k in kinds))

    def found(**options):
        study, (visit,) = find_study(
            tmp_path, tmp_path / "derivatives/pstop", Settings(), **options
        )
        return study.space, visit.runs[0].bold, visit.runs[0].meshes

    expected = "fsLR", tmp_path / series, tuple(tmp_path / anat.format(s, kinds[2]) for s in "LR")
    assert found() == expected
    touch(tmp_path, f"derivatives/fmriprep/{func}_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz")
    assert found()[::2] == ("MNI152NLin6Asym", ())
    assert found(space="fsLR") == found(space="fsLR_den-91k") == expected


@pytest.mark.ci
def test_planted_effects_are_found_in_place_and_at_their_size(study):
    bids, out, _ = study
    clusters = (
        read_result(out / "group/clusters.tsv").query("term == 'mean'").set_index("structure")
    )
    for structure, effect in (("CORTEX_LEFT", "motor"), ("CEREBELLUM_RIGHT", "deep")):
        peak = clusters.loc[[structure], ["x", "y", "z"]].to_numpy()[0]
        assert np.linalg.norm(peak - EFFECTS[effect]["center"]) < EFFECTS[effect]["radius"] + 2
    assert clusters["area_mm2"].notna().tolist() == [n.startswith("CORTEX") for n in clusters.index]
    values = read_result(out / "group/roi_values.tsv").query("roi == 'motor' & contrast == 'go'")
    truth = read_truth(bids).query("effect == 'motor' & contrast == 'go'")
    assert values["psc"].mean() == pytest.approx(truth["value"].mean(), rel=0.05)
    assert list(out.glob("figures/map_go_mean.*")) and list(
        out.glob("group/*stat-frequency*.dscalar.nii")
    )


@pytest.mark.ci
def test_python_agrees_with_the_command_and_needs_no_surfaces_for_its_maps(study):
    bids, out, _ = study
    maps = {path.name[:6]: path for path in out.glob("sub-*/*contrast-go_stat-effect_statmap*")}
    found = api.group_inference(maps, api.read_participants(bids), group="group", permutations=200)
    stored = nib.load(next(out.glob("group/*contrast-go_term-mean_stat-z_statmap.dscalar.nii")))
    np.testing.assert_allclose(found.z.get_fdata(), stored.get_fdata(), atol=1e-4)
    series = next(bids.glob("derivatives/fmriprep/sub-01/func/*.dtseries.nii"))
    assert stored.header.get_axis(1) == nib.load(series).header.get_axis(1)
    clusters = read_result(out / "group/clusters.tsv").query("term == 'mean'")
    np.testing.assert_allclose(found.clusters["area_mm2"], clusters["area_mm2"], rtol=1e-6)


@pytest.mark.ci
@needs_workbench
def test_workbench_opens_the_maps_and_the_meshes(study):
    bids, out, _ = study
    files = [*out.glob("group/*.dscalar.nii"), *out.glob("sub-01/*contrast-go_*.dscalar.nii")]
    for path in files:
        largest = float(workbench("-cifti-stats", path, "-reduce", "MAX"))
        assert largest == pytest.approx(nib.load(path).get_fdata().max(), rel=1e-5)
    left, right = sorted(out.glob("group/*.surf.gii"))
    assert "CortexLeft" in workbench("-file-information", left)
    workbench(
        "-cifti-gradient", files[0], "COLUMN", out.parent / "gradient.dscalar.nii",
        "-left-surface", left, "-right-surface", right,
    )  # fmt: skip
    series = next(bids.glob("derivatives/fmriprep/sub-01/func/*.dtseries.nii"))
    assert "Dense Data Series" in workbench("-file-information", series)


@pytest.mark.ci
def test_check_status_and_slurm_know_the_study_and_ask_for_absent_meshes(study, tmp_path):
    bids, out, config = study
    assert "fsLR" in pstop(bids, out, "check", "--config", config)
    pstop(bids, out, "status", "--config", config)
    assert "#SBATCH --mem" in pstop(bids, tmp_path / "new", "all", "--slurm", "--dry-run")
    copy = shutil.copytree(bids, tmp_path / "bids")
    shutil.rmtree(copy / "derivatives/fmriprep/sub-02/anat")
    for level in ("check", "participant"):
        done = run_apart(copy, tmp_path / "out", level, "--participant-label", "02")
        assert done.returncode == 2 and "first_level.surfaces" in done.stdout + done.stderr
    meshes = [str(path) for path in sorted(out.glob("group/*.surf.gii"))]
    named = settings_file(tmp_path, f"[first_level]\nsurfaces = {meshes}")
    pstop(copy, tmp_path / "out", "participant", "--participant-label", "02", "--config", named)


@pytest.mark.ci
def test_the_interfaces_give_the_commands_maps(study, tmp_path, monkeypatch):
    from pstop.workflows.interfaces import FirstLevel, TrialTable

    bids, out, _ = study
    monkeypatch.chdir(tmp_path)
    func = bids / "derivatives/fmriprep/sub-01/func"
    (series,), (confounds,) = func.glob("*.dtseries.nii"), func.glob("*confounds*.tsv")
    assert len(find_meshes(series)) == 2
    trials = TrialTable(events_files=[*map(str, bids.glob("sub-01/func/*_events.tsv"))]).run()
    fit = FirstLevel(
        trials=trials.outputs.trials, bold_files=[str(series)], confounds_files=[str(confounds)]
    ).run()
    (own,) = (name for name in fit.outputs.effect_maps if "contrast-go_" in name)
    stored = next(out.glob("sub-01/*contrast-go_stat-effect_statmap.dscalar.nii"))
    assert np.array_equal(nib.load(own).get_fdata(), nib.load(stored).get_fdata())


@pytest.mark.ci
@pytest.mark.parametrize("kind", ["fsLR", "MNI152NLin2009cAsym", "regions"])
def test_compact_outputs_are_under_20_files_and_give_the_same_results(tmp_path, kind):
    options, settings = [], SETTINGS.partition("[rois]")[0] + 'weighting = "precision"\n'
    if kind == "regions":
        bids = write_regions(tmp_path, 8) / "bids"
        options = ["--derivatives", tmp_path / "xcp_d"]
    else:
        bids = tiny_study(tmp_path / "bids", space=kind, voxel_size=16)
    full, compact = tmp_path / "full", tmp_path / "compact"
    for out, text in ((full, settings), (compact, COMPACT + settings)):
        pstop(bids, out, "all", *options, "--config", settings_file(tmp_path, text))
    assert sum(path.is_file() for path in (compact / "sub-01").rglob("*")) < 20
    for path in (full / "group").iterdir():
        assert path.read_bytes() == (compact / "group" / path.name).read_bytes(), path.name
    page = "sub-01/sub-01_task-stop_quality.html"
    assert (full / page).read_bytes() == (compact / page).read_bytes()
    if kind != "regions":
        stack = nib.load(next(compact.glob("sub-01/*_stat-z_statmap.*"))).get_fdata()
        first = nib.load(next(full.glob("sub-01/*contrast-go_stat-z_statmap.*"))).get_fdata()
        assert np.array_equal(stack[:1] if kind == "fsLR" else stack[..., 0], first)
