"""Other packages rebuild pstop's design from the exported files."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from pstop import api
from pstop.analyses.first_level.maths.design import RunFrame, build_designs
from pstop.analyses.first_level.maths.hrf import sample_responses
from pstop.config.load import as_settings
from pstop.errors import InputError
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import run

TR, N_VOLUMES, DURATION = 2.0, 130, 1.3
TIMES = TR * np.arange(N_VOLUMES)
RUNS = {"1": "sub-01_task-stop_run-01", "2": "sub-01_task-stop_run-02"}
MODELS = {"expectation": "expectation", "prediction_error": "predictionError"}
SETTINGS = {"first_level": {"hrf_basis": [], "modulators": ["cue $(size)"]}}


def write_events(path, seed, *, omissions=0, stops_fail=0.5):
    rng = np.random.default_rng(seed)
    n = 80
    is_stop = rng.permutation(n) < n / 4
    failed = is_stop & (rng.random(n) < stops_fail)
    kinds = np.where(is_stop, np.where(failed, "stop_error", "stop_success"), "go").astype(object)
    kinds[np.flatnonzero(~is_stop)[:omissions]] = "go_omission"
    answered = failed | (kinds == "go")
    table = {
        "onset": np.round(4 + np.cumsum(rng.uniform(1.6, 4, n)), 3),
        "duration": DURATION,
        "trial_type": kinds,
        "response_time": np.where(answered, rng.uniform(0.3, 0.8, n).round(3), np.nan),
        "stop_signal_delay": np.where(is_stop, rng.uniform(0.1, 0.3, n).round(3), np.nan),
        "cue $(size)": rng.normal(size=n).round(2),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(path, sep="\t", na_rep="n/a", index=False)


def write_dataset(bids):
    """Only the first run has omissions, and sub-02 never stops."""
    write_events(bids / "sub-01" / "func" / f"{RUNS['1']}_events.tsv", 1, omissions=3)
    write_events(bids / "sub-01" / "func" / f"{RUNS['2']}_events.tsv", 2)
    write_events(bids / "sub-02" / "func" / "sub-02_task-stop_events.tsv", 3, stops_fail=1)
    (bids / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')
    return bids


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("bids"))


@pytest.fixture(scope="module")
def export(bids, tmp_path_factory):
    config = SETTINGS | {"exclude": {"min_stop_success": 0.1}}
    return api.export_regressors(bids, tmp_path_factory.mktemp("it's out"), config=config)


def pstop_designs(bids, config):
    trials = api.read_trials(bids, config=config, participants=["01"])
    blank = pd.DataFrame(index=range(N_VOLUMES))
    frames = [RunFrame(label, TR, 0, blank, np.zeros(N_VOLUMES, bool)) for label in RUNS]
    designs = build_designs(trials, frames, as_settings(config).first_level, DURATION)
    return {model.name: model for model in designs.models}


@pytest.fixture(scope="module")
def designs(bids):
    return pstop_designs(bids, SETTINGS)


def columns_of(design):
    names = [name.replace("cue $(size)", "cue___size_") for name in design.regressors]
    return pd.DataFrame(design.task, columns=names)


def assert_same_shapes(found, expected):
    """Each package scales the response in its own way, but by one factor for all columns."""
    found, expected = found[expected.columns].to_numpy(), expected.to_numpy()
    found = found * (found * expected).sum() / (found**2).sum()
    assert (
        np.linalg.norm(found - expected, axis=0) < 0.03 * np.linalg.norm(expected, axis=0)
    ).all()


def convolved(onsets, heights):
    return sample_responses(np.ravel(onsets), TIMES, DURATION, ()).regressor(np.ravel(heights))


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


@pytest.mark.parametrize("model", MODELS)
def test_nilearn_rebuilds_the_columns_from_the_fsl_files(export, designs, model):
    from nilearn.glm.first_level import compute_regressor

    listed = read_tsv(export / "task-stop_regressors.tsv").query("model == @model")["regressor"]
    found = {}
    for name in listed:
        files = [export / "fsl" / "sub-01" / f"{stem}_{name}.txt" for stem in RUNS.values()]
        runs = [compute_regressor(np.loadtxt(file, ndmin=2).T, "spm", TIMES)[0] for file in files]
        found[name] = np.concatenate(runs)[:, 0]
    assert list(found) == list(columns_of(designs[model]))
    assert_same_shapes(pd.DataFrame(found), columns_of(designs[model]))


@pytest.mark.skipif(not shutil.which("3dDeconvolve"), reason="needs AFNI, which .ci/run installs")
@pytest.mark.parametrize("model", MODELS)
def test_3ddeconvolve_rebuilds_the_columns_and_the_contrasts(export, designs, model, tmp_path):
    script = export / "afni" / "sub-01" / f"sub-01_task-stop_desc-{MODELS[model]}_3dDeconvolve.sh"
    options = ["-nodata", str(2 * N_VOLUMES), str(TR), "-concat", f"1D: 0 {N_VOLUMES}"]
    options += ["-polort", "-1", "-x1D", "design.xmat.1D", "-x1D_stop"]
    subprocess.run(["sh", script, *options], cwd=tmp_path, check=True)
    found, design = np.loadtxt(tmp_path / "design.xmat.1D"), designs[model]
    np.testing.assert_allclose(found, design.task, atol=0.01 * np.abs(design.task).max())
    header = (tmp_path / "design.xmat.1D").read_text()
    assert all(f"contrast_{name} " in header.replace('"', " ") for name in design.contrasts)


@pytest.mark.parametrize(
    ("model", "design"),
    [("expectation", "default"), ("prediction_error", "default"), ("expectation", "papers")],
)
def test_spm_conditions_give_pstops_contrasts(bids, tmp_path, model, design):
    config = {"first_level": {"hrf_basis": [], "design": design}}
    export = api.export_regressors(bids, tmp_path, config=config, participants="01")
    runs = []
    for stem in RUNS.values():
        file = loadmat(export / "spm" / "sub-01" / f"{stem}_desc-{MODELS[model]}_conditions.mat")
        names, onsets, (pmod,) = (
            [name.item() for name in file["names"][0]],
            file["onsets"][0],
            file["pmod"][0],
        )
        assert not any(flag.item() for flag in file["orth"][0])
        columns = {n: convolved(o, np.ones(len(o))) for n, o in zip(names, onsets, strict=True)}
        for name, heights in zip(pmod["name"][0], pmod["param"][0], strict=True):
            columns[f"{names[0]}x{name.item()}^1"] = convolved(onsets[0], heights)
        runs.append(pd.DataFrame(columns))
    matrix, own = pd.concat(runs).fillna(0), pstop_designs(bids, config)[model]
    series = np.random.default_rng(0).normal(size=2 * N_VOLUMES)
    betas = pd.Series(np.linalg.lstsq(matrix, series)[0], matrix.columns)
    rows = read_tsv(export / "task-stop_contrasts.tsv").query(
        "package == 'spm' and model == @model"
    )
    found = (rows["weight"] * rows["regressor"].map(betas)).groupby(rows["contrast"]).sum()
    expected = {c: w @ np.linalg.lstsq(own.task, series)[0] for c, w in own.contrasts.items()}
    assert found.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("model", MODELS)
def test_the_stats_model_is_valid_and_its_variables_rebuild_the_columns(export, designs, model):
    from bsmschema.models import BIDSStatsModel
    from nilearn.glm.first_level import compute_regressor

    label = "stop" + MODELS[model][0].upper() + MODELS[model][1:]
    text = (export / "bids" / "models" / f"model-{label}_smdl.json").read_text()
    node = BIDSStatsModel.model_validate_json(text).Nodes[0]
    assert [contrast.Name for contrast in node.Contrasts] == list(designs[model].contrasts)
    tables = [read_tsv(export / f"bids/sub-01/func/{stem}_events.tsv") for stem in RUNS.values()]
    found = {
        name.removeprefix("pstop_"): np.concatenate(
            [
                compute_regressor(t[["onset", "duration", name]].T.values, "spm", TIMES)[0]
                for t in tables
            ]
        )[:, 0]
        for name in node.Transformations.Instructions[0]["Input"]
    }
    assert_same_shapes(pd.DataFrame(found), columns_of(designs[model]))


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore")
def test_pybids_builds_the_design_and_contrasts_of_the_stats_model(tmp_path):
    from bids import BIDSLayout
    from bids.modeling import BIDSStatsModelsGraph

    raw = tiny_study(tmp_path / "raw", participants=3, voxel_size=30)
    folder = api.export_regressors(raw, tmp_path / "out") / "bids"
    layout = BIDSLayout(raw, derivatives=[raw / "derivatives" / "fmriprep", folder])
    graph = BIDSStatsModelsGraph(layout, str(folder / "models/model-stopPredictionError_smdl.json"))
    graph.load_collections()
    graph.run_graph()
    found = graph.nodes["run"].outputs_[0].X["pstop_upe"]
    events = read_tsv(next(folder.glob("sub-01/func/*_events.tsv")))
    # PyBIDS spreads its samples evenly from the run's start to its end, and not one TR apart.
    times = np.linspace(0, TR * len(found), len(found))
    responses = sample_responses(events["onset"].to_numpy(), times, DURATION, ())
    assert np.corrcoef(found, responses.regressor(events["pstop_upe"].to_numpy()))[0, 1] > 0.99
    assert {each.contrasts[0].entities["contrast"] for each in graph.nodes["dataset"].outputs_} == {
        "spe",
        "upe",
    }


def test_excluded_people_are_listed_and_get_no_files(export):
    (row,) = read_tsv(export / "task-stop_exclusions.tsv").itertuples()
    assert (row.participant_id, row.reason[:20]) == ("sub-02", "stop success is 0.0%")
    assert not list(export.glob("*/sub-02"))


def test_two_people_with_the_same_events_are_both_left_out(tmp_path):
    bids = write_dataset(tmp_path / "bids")
    write_events(bids / "sub-03" / "func" / "sub-03_task-stop_events.tsv", 2)
    export = api.export_regressors(bids, tmp_path / "out")
    assert [path.name for path in export.glob("fsl/*")] == ["sub-02"]
    assert list(read_tsv(export / "task-stop_exclusions.tsv")["participant_id"]) == [
        "sub-01",
        "sub-03",
    ]


def test_a_second_export_removes_outdated_files_but_none_of_the_users(bids, tmp_path, capsys):
    export = api.export_regressors(bids, tmp_path, config=SETTINGS)
    edited, outdated = sorted(export.glob("fsl/sub-01/*cue*"))
    edited.write_text("mine")
    assert run(bids, tmp_path, "export", "--participant-label", "01") == 0
    assert "canonical response alone" in capsys.readouterr().out
    assert edited.read_text() == "mine"
    assert not outdated.exists()
    assert json.loads((export / "log" / "sub-01_task-stop.json").read_text())["settings"]["learner"]


def test_a_folder_of_the_users_is_refused(bids, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export" / "README.md").write_text("mine")
    with pytest.raises(InputError, match="not written by pstop"):
        api.export_regressors(bids, tmp_path)
