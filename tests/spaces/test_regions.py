"""Regional series: their files, their filter, and every level."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from pstop import api
from pstop.common.butterworth import Butterworth
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.spaces.kinds import open_series
from pstop.workflows.cli import main
from tests.study.helpers import as_events, true_trials, write

NAMES = ["Gyrus, left, upper", "Gyrus, right, upper", "=Insula, x", "NA"]
N_VOLUMES = 115
BAND = {"High-pass cutoff (Hz)": 0.01, "Low-pass cutoff (Hz)": 0.1, "Filter order": 2}
FILTER = {"Bandpass filter": BAND}


def band_passed(values, step=2, order=2, band=(0.01, 0.1), padtype="constant"):
    sos = signal.butter(order, band, "bandpass", fs=1 / step, output="sos")
    return signal.sosfiltfilt(sos, values, axis=0, padtype=padtype, padlen=len(values) - 1)


def stop_response(trials, n_volumes, step=2):
    """SPM's response to each stop trial, for impulses, with a peak of 1."""
    lags = step * np.arange(n_volumes)[:, None] - trials["onset"].to_numpy()
    shape = stats.gamma.pdf(lags, 6) - stats.gamma.pdf(lags, 16) / 6
    return shape[:, trials["outcome"].str.startswith("stop")].sum(axis=1) / 0.17544


def series_path(root, number=1, atlas="seg-Tiny"):
    name = f"sub-{number:02}_task-stop_space-MNI152NLin6Asym_{atlas}_stat-mean_timeseries.tsv"
    return root / f"xcp_d/sub-{number:02}/func" / name


def write_regions(root, n_people):
    """The first region responds to stopping, and the first person lacks the last region."""
    rng = np.random.default_rng(0)
    for number in range(1, n_people + 1):
        trials = true_trials(number)
        events = root / f"bids/sub-{number:02}/func/sub-{number:02}_task-stop_events.tsv"
        write(events, as_events(trials).assign(duration=0))
        values = rng.normal(0, 1e-4, (N_VOLUMES, 4))
        size = 1 + number % 2 + 0.6 * (number // 2 % 3 - 1)
        values[:, 0] += 1e-3 * size * stop_response(trials, N_VOLUMES)
        table = pd.DataFrame(band_passed(values), columns=NAMES)
        table = table.assign(NA=np.nan) if number == 1 else table.iloc[:, :: 1 - 2 * (number % 2)]
        path = write(series_path(root, number), table)
        path.with_suffix(".json").write_text('{"RepetitionTime": 2, "StartTime": 0}')
        denoised = path.name.partition("seg-")[0] + "res-2_desc-denoised_bold.json"
        path.with_name(denoised).write_text(json.dumps({"SoftwareFilters": FILTER}))
    return root


def problems(root, **options):
    return api.check_dataset(root / "bids", derivatives=root / "xcp_d", **options).problems


@pytest.mark.parametrize("cutoffs", [(0.01, 0.1), (0.01, 0), (0, 0.08)])
def test_the_gain_is_that_of_scipys_filter_run_both_ways(cutoffs):
    kind = "bandpass" if all(cutoffs) else "highpass" if cutoffs[0] else "lowpass"
    sos = signal.butter(3, cutoffs if all(cutoffs) else max(cutoffs), kind, fs=1.25, output="sos")
    frequencies, response = signal.sosfreqz(sos, 200, fs=1.25)
    gain = Butterworth(*cutoffs, 3).gain(frequencies, 0.8)
    np.testing.assert_allclose(gain, np.abs(response) ** 2, atol=1e-8)


@pytest.mark.parametrize(
    ("step", "n_volumes", "order", "low_pass", "padtype"),
    [(2, 184, 5, 0.1, "odd"), (2, 184, 2, 0.08, "constant"), (0.8, 440, 2, 0.08, "constant")],
)
def test_filtered_noise_gives_nominal_tests_and_planted_effects_come_back(
    step, n_volumes, order, low_pass, padtype
):
    schedule = api.trial_schedule(runs=1, trials_per_run=128, gap=0.5, jitter=0.8, seed=1)
    trials = schedule.join(api.simulate_participant(schedule["is_stop"], schedule["run"]))
    noise = np.random.default_rng(0).normal(size=(n_volumes + 50, 2000))
    noise = signal.lfilter([1, -0.3], [1, -0.6], noise, axis=0)[50:]
    band = BAND | {"Low-pass cutoff (Hz)": low_pass, "Filter order": order}

    def fit(values):
        series = pd.DataFrame(band_passed(values, step, order, (0.01, low_pass), padtype))
        filters = {"Bandpass filter": band}
        return api.fit_first_level(
            series, trials, repetition_time=step, duration=0, software_filters=filters
        )

    null = fit(noise)
    rate = np.mean([null.map(name, "z").abs() > 1.96 for name in null.contrasts])
    ratios = [null.map(name, "variance").mean() / null.map(name).var() for name in null.contrasts]
    planted = fit(1e-3 * noise[:, :20] + 0.5 * stop_response(trials, n_volumes, step)[:, None])
    effect = planted.map("stopMinusGo").mean()
    print(f"false positives {rate:.3f}, variance {min(ratios):.2f} to {max(ratios):.2f}, {effect=}")
    assert 0.035 < rate < 0.065
    assert 0.8 < min(ratios) <= max(ratios) < 1.25
    assert effect == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("order", [2, 5])
def test_a_filter_that_nobody_recorded_gives_neither_false_positives_nor_a_slope(order):
    schedule = api.trial_schedule(runs=1, trials_per_run=128, gap=0.5, jitter=0.8, seed=1)
    trials = schedule.join(api.simulate_participant(schedule["is_stop"], schedule["run"]))
    noise = np.random.default_rng(0).normal(size=(184, 2000))
    noise = signal.lfilter([1, -0.3], [1, -0.6], noise, axis=0)

    def fit(values):
        series = pd.DataFrame(band_passed(values, order=order))
        return api.fit_first_level(series, trials, repetition_time=2, duration=0)

    null = fit(noise)
    rate = np.mean([null.map(name, "z").abs() > 1.96 for name in null.contrasts])
    responding = fit(noise + 2 * stop_response(trials, 184)[:, None])
    leak = (responding.map("pstop") - null.map("pstop")).mean() / null.map("pstop").std()
    print(f"false positives {rate:.3f}, leak {leak:.2f} standard errors")
    assert 0.035 < rate < 0.065
    assert abs(leak) < 0.5


@pytest.mark.parametrize(
    ("options", "above"),
    [
        ({"sep": ",", "index": True}, ""),
        ({"sep": ";", "decimal": ",", "lineterminator": "\r\n"}, "\ufeff"),
        ({"sep": "\t"}, "Mean series\t\t\n\n"),
    ],
)
def test_a_series_saved_again_reads_alike(tmp_path, options, above):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4)), columns=NAMES)
    table["NA"] = np.nan
    path = tmp_path / "series.tsv"
    path.write_bytes((above + table.to_csv(**{"index": False} | options)).encode())
    series = open_series(path)
    assert series.space.names == tuple(NAMES)
    np.testing.assert_allclose(list(series.volumes()), table - table.mean())


def test_a_parcellated_cifti_series_is_read(tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 2))
    vertices = nib.cifti2.BrainModelAxis.from_surface([0, 1], 2, "CortexLeft")
    parcels = nib.cifti2.ParcelsAxis.from_brain_models([("a", vertices[:1]), ("b", vertices[1:])])
    path = tmp_path / "x.ptseries.nii"
    nib.save(nib.Cifti2Image(values, (nib.cifti2.SeriesAxis(0, 2, 9), parcels)), path)
    series = open_series(path)
    assert series.space.names == ("a", "b")
    np.testing.assert_allclose(list(series.volumes()), values - values.mean(axis=0))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated"):
        open_series(path)


def rewrite(change):
    return lambda path: write(path, change(pd.read_csv(path, sep="\t")))


def sidecar(**keys):
    return lambda path: path.with_suffix(".json").write_text(
        json.dumps({"RepetitionTime": 2} | keys)
    )


def long_outliers(path):
    flags = pd.DataFrame({"framewise_displacement": np.arange(N_VOLUMES + 2) < 2}, dtype=int)
    write(path.with_name("sub-02_task-stop_outliers.tsv"), flags)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (rewrite(lambda table: table[:90]), "after 90 volumes"),
        (rewrite(lambda table: table.rename(columns={"NA": "x"})), "'NA' is missing"),
        (rewrite(lambda table: table.mask(table == table.iloc[4])), "no value in volume 5"),
        (rewrite(lambda table: table.astype(str).mask(table == table.iloc[4], "?")), "line 6"),
        (rewrite(lambda table: table.sample(frac=1, random_state=0)), "signal above 0.1 Hz"),
        (long_outliers, "outliers.tsv has 117"),
        (
            sidecar(SoftwareFilters={"High-pass filter": {"cutoff (Hz)": 0.01, "Filter order": 2}}),
            "no low-pass filter is recorded",
        ),
        (sidecar(RepetitionTime=1), "ends at 11"),
        (sidecar(RepetitionTime=4), "ends at 46"),
        (sidecar(SoftwareFilters={"Notch": {}}), "SoftwareFilters is"),
        (
            sidecar(SoftwareFilters={"Bandpass filter": BAND | {"Low-pass cutoff (Hz)": 1}}),
            "0.25 Hz",
        ),
    ],
)
def test_a_series_that_does_not_match_is_named(tmp_path, spoil, message):
    spoil(series_path(write_regions(tmp_path, 3), 2))
    (problem,) = problems(tmp_path)
    assert message in problem
    assert "sub-02" in problem


def test_several_atlases_need_a_choice(tmp_path, capsys):
    path = series_path(write_regions(tmp_path, 1))
    for extension in (".tsv", ".json"):
        other = series_path(tmp_path, atlas="atlas-Other")
        shutil.copy(path.with_suffix(extension), other.with_suffix(extension))
    command = [str(tmp_path / "bids"), str(tmp_path / "out"), "participant"]
    command += ["--derivatives", str(tmp_path / "xcp_d")]
    assert (main(command), main([*command, "--atlas", "Tiy"])) == (2, 2)
    errors = capsys.readouterr().err
    assert "Other, Tiny. Choose one with --atlas" in errors
    assert "Did you mean 'Tiny'" in errors


@pytest.mark.slow
def test_every_level_runs_and_agrees_with_python(tmp_path, capsys):
    root, out = write_regions(tmp_path, 24), tmp_path / "out"
    people = pd.DataFrame({"participant_id": [f"sub-{n:02}" for n in range(1, 25)]})
    write(root / "bids/participants.tsv", people := people.assign(group=["b", "a"] * 12))
    config = root / "study.toml"
    config.write_text(
        '[predict]\noutcome = "group"\nrepeats = 1\nfold_trees = 20\ntrees = 20\nvoxel_p = 0.1\n'
        'categorical = ["stopMinusGo"]\nmodel_based = []\n'
    )
    options = ["--derivatives", str(root / "xcp_d"), "--atlas", "Tiny", "--config", str(config)]
    for level in (["check"], ["all", "--slurm", "--dry-run"], ["all"], ["group"], ["status"]):
        assert main([str(root / "bids"), str(out), *level, *options]) == 0
    assert "--atlas=Tiny" in capsys.readouterr().out

    tests = read_result(out / "group/roi_tests.tsv").query("contrast == 'stopMinusGo'")
    means = tests[(tests["term"] == "mean") & tests["group"].isna()].set_index("roi")
    assert means["n"].to_dict() == dict(zip(NAMES, [24, 24, 24, 23], strict=True))
    assert means["estimate"][NAMES[0]] == pytest.approx(1.5e-3, rel=0.05)
    maps = {p.name[:6]: p for p in out.glob("sub-*/*contrast-stopMinusGo_stat-effect*.tsv")}
    found = api.group_inference(maps, people, group="group", term="group")
    differences = tests[tests["term"] == "group"].set_index("roi")["statistic"]
    np.testing.assert_allclose(found.statistic[NAMES], differences[NAMES], rtol=1e-4)
    assert found.clusters["label"].tolist() == NAMES[:1]
    assert NAMES[0] in set(read_result(out / "group/prediction_rois.tsv")["label"])
    assert (out / "figures/ranked_stopMinusGo_group.png").exists()
    for path in (out / "report.html", *out.glob("group/*.json")):
        assert "percent signal" not in path.read_text().lower(), path


@pytest.mark.slow
def test_real_series_show_the_stop_network(shared_data, tmp_path):
    series = ["--derivatives", str(shared_data / "bold/ds000030-regions")]
    assert main([str(shared_data / "events/ds000030"), str(tmp_path), "all", *series]) == 0
    tests = read_result(tmp_path / "group/roi_tests.tsv").set_index(["contrast", "roi"])
    t = tests["statistic"]
    assert set(tests.loc["stopMinusGo", "n"]) == {83}
    assert t["stopMinusGo", "Planum Temporale"] > 8
    assert t["stopMinusGo", "Frontal Operculum Cortex"] > 8
    assert t["stopMinusGo", "Postcentral Gyrus"] < -6
    assert abs(t["pstop", "Planum Temporale"]) < 3


@pytest.mark.slow
def test_real_auditory_cortex_shows_no_slope_when_the_filter_is_unknown(shared_data, tmp_path):
    folder = tmp_path / "series"
    shutil.copytree(shared_data / "bold/ds000030-regions", folder, copy_function=shutil.copyfile)
    for path in folder.glob("sub-*/func/*.json"):
        path.write_text('{"RepetitionTime": 2}')
    command = [str(shared_data / "events/ds000030"), str(tmp_path / "out"), "all"]
    assert main([*command, "--derivatives", str(folder)]) == 0
    tests = read_result(tmp_path / "out/group/roi_tests.tsv").set_index(["contrast", "roi"])
    print(tests["statistic"].unstack("contrast").round(1).to_string())
    assert tests["statistic"]["pstop"].filter(regex="Planum|Heschl").abs().max() < 3
