"""The offset of onsets, as the brain's response shows it."""

import shutil

import numpy as np
import pytest

from pstop.analyses.first_level.maths.lags import OFFSETS, lag_scores
from pstop.analyses.first_level.step import fit_participant
from pstop.analyses.timing.maths import curve as curves
from pstop.analyses.timing.step import check_timing
from pstop.analyses.timing.summary import TimingSummary
from pstop.analyses.trials.step import write_trials
from pstop.brains.signals import BRAINS, battery_signal, brain_signal
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.workflows.cli import main
from tests.analyses.first_level.helpers import make_noise, make_runs, make_trials
from tests.analyses.simulation.helpers import tiny_study
from tests.study.spoilers import delay_onsets, files, fitted


@pytest.fixture(scope="module", params=[(2.0, 1.0), (1.5, 0.0)], ids=["jittered", "fixed pace"])
def people(request):
    rng, (gap, jitter) = np.random.default_rng(0), request.param
    trials = [make_trials(rng, 1, 100, gap, jitter) for _ in range(4)]
    return [(own, make_runs(rng, [int(own.onset.max() / 2) + 8])[0]) for own in trials]


def pool(scores):
    pooled = curves.Pooled.of(scores, scores[0].shape[1])
    return pooled, curves.has_clear_peak(pooled, pooled.noise(scores))


def test_no_brain_of_the_battery_at_any_slice_time_would_stop_a_run(people):
    def signals(trials, run):
        each = [battery_signal(b, trials, run.times + s) for b in BRAINS for s in (-1, 0, 1)]
        return np.transpose(each)

    scores = np.array([lag_scores(signals(*person), *person)[0] for person in people])
    for brain, own in zip(np.repeat(BRAINS, 3), np.moveaxis(scores, 2, 0), strict=True):
        pooled, is_clear = pool(own[..., None])
        if brain == "time_on_task":  # its stop and go trials hardly differ
            assert not (is_clear and curves.refutes_onsets(pooled.curve))
        else:
            assert abs(curves.peak_offset(pooled.curve)) < (1.3 if brain == "spm" else 4), brain


def test_nor_would_one_whose_stop_equals_go_in_people_who_share_a_schedule():
    n_far = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        trials = make_trials(rng, 1, 100, *[(2, 1), (1.5, 0.4)][seed % 2])
        (run,) = make_runs(rng, [int(trials.onset.max() / 2) + 8])
        signals = [brain_signal(b, trials, np.full(100, 0.8), 0.5, run.times) for b in BRAINS]
        series = np.repeat(np.transpose(signals), 30, axis=1)
        scores = lag_scores(series + rng.normal(0, 0.1, series.shape), trials, run)
        for own in scores.reshape(2, len(OFFSETS), -1, 30, 1).transpose(2, 0, 3, 1, 4):
            (pooled, is_clear), (all_trials, _) = map(pool, own)
            if is_clear and curves.refutes_onsets(pooled.curve):
                n_far += 1
                assert curves.confirms_onsets(all_trials.curve, pooled.curve)
    assert n_far


@pytest.mark.parametrize("lateness", [-20, -6, 5.5, 12])
def test_the_peak_undoes_any_shift(people, lateness):
    rng, scores = np.random.default_rng(1), []
    for trials, run in people:
        signal = battery_signal("spm", trials, run.times)[:, None]
        series = signal + 0.4 * make_noise(rng, "ar1", [run], 30)
        scores.append(lag_scores(series, trials.assign(onset=trials.onset + lateness), run))
    stop_minus_go, all_trials = np.moveaxis(scores, 1, 0)
    pooled, is_clear = pool(stop_minus_go)
    assert is_clear
    assert not curves.confirms_onsets(pool(all_trials)[0].curve, pooled.curve)
    assert curves.peak_offset(pooled.curve) == pytest.approx(-lateness, abs=0.5)
    assert curves.refutes_onsets(pooled.curve)


@pytest.mark.parametrize("shared", [0, 3])
def test_noise_has_no_clear_peak_even_if_the_whole_brain_shares_it(people, shared):
    rng, scores = np.random.default_rng(2), []
    for trials, run in people:
        noise = make_noise(rng, "ar1 and white", [run], 2100).reshape(-1, 100, 21)
        series = (noise[..., 1:] + shared * noise[..., :1]).reshape(-1, 2000)
        scores.append(lag_scores(series, trials, run)[0].reshape(len(OFFSETS), 100, 20))
    for study in np.transpose(scores, (2, 0, 1, 3)):
        assert not pool(study)[1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timing") / "bids"
    effects = {
        "stopping": {"center": [46, 18, 4], "radius": 30, "stop_success": 1, "stop_error": 1}
    }
    return tiny_study(folder, participants=6, groups=[], voxel_size=16, effects=effects)


@pytest.fixture
def bids(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bids")


def timing(bids, **events):
    job, visits = fitted(bids, events=events)
    check_timing(job, visits)
    return TimingSummary.read(job.study.outputs.summary("timing"))


def test_late_onsets_are_refused_and_the_likely_value_mends_them(bids):
    delay_onsets(files(bids, "events.tsv", "*"), 8)
    with pytest.raises(InputError, match=r"8 s too late(.|\n)*onset_offset = -8\n"):
        timing(bids)
    delay_onsets(files(bids, "events.tsv", "02"), -10)
    summary = timing(bids, onset_offset=-8)
    assert abs(summary.offset) < 1.5
    assert [(each.visit, round(each.offset / 5)) for each in summary.strays] == [("sub-02", 2)]


@pytest.mark.slow
def test_the_command_stops_until_an_offset_is_stated_even_without_images(bids, tmp_path, capsys):
    delay_onsets(files(bids, "events.tsv", "*"), -6)
    out, config = tmp_path / "out", tmp_path / "settings.toml"
    assert main([str(bids), str(out), "all"]) == 2
    shutil.rmtree(bids / "derivatives" / "fmriprep")
    assert main([str(bids), str(out), "group"]) == 2
    assert "onset_offset = 6" in capsys.readouterr().err
    assert not list(out.rglob("clusters.tsv"))
    config.write_text("events.onset_offset = 0")
    assert main([str(bids), str(out), "group", "--config", str(config)]) == 0
    assert "No haemodynamic response explains that" in (out / "report.html").read_text()


@pytest.mark.slow
def test_twenty_real_people_confirm_their_onsets(shared_data, tmp_path):
    series = shared_data / "bold" / "ds000030-regions"
    study, visits = find_study(
        shared_data / "events" / "ds000030", tmp_path, Settings(), derivatives=series,
        participants=sorted(path.name for path in series.glob("sub-*"))[:20],
    )  # fmt: skip
    for visit in visits:
        write_trials(Job(study), visit)
        fit_participant(Job(study), visit)
    check_timing(Job(study), visits)
    summary = TimingSummary.read(study.outputs.summary("timing"))
    assert abs(summary.offset) < 1
    assert max(summary.curve) > 2 * max(summary.curve[26], summary.curve[34])
