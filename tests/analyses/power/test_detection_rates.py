"""Predicted power against the share of simulated studies in which the effect is detected."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, signal, stats

from pstop.analyses.first_level.maths.design import build_designs
from pstop.analyses.first_level.maths.glm import Glm
from pstop.analyses.first_level.step import fit_participant
from pstop.analyses.group.step import infer_group_maps
from pstop.analyses.power.scans import find_events, planned_scan, recorded_scans
from pstop.analyses.rois.step import analyse_rois
from pstop.analyses.simulation.maths.responses import PlantedResponse
from pstop.analyses.simulation.settings import EffectSettings
from pstop.analyses.trials.step import write_trials
from pstop.api.planning import design_power, trial_schedule
from pstop.common.results import read_result
from pstop.config.load import load_settings
from pstop.config.settings import Settings
from pstop.study.discovery import find_study
from pstop.study.job import Job
from tests.analyses.simulation.helpers import tiny_study

pytestmark = pytest.mark.slow

PLANTED = {"center": (0, -18, 18), "radius": 500, "gain_sd": 0, "brain": "spm"}


def compare(analysis, n, detected):
    predicted = analysis.curves[analysis.curves["n"] == n].set_index("contrast")["power"]
    table = pd.DataFrame({"predicted": predicted, "detected": pd.Series(detected)}).dropna()
    print(f"n = {n}", table.round(3), sep="\n")
    assert len(table) == len(detected)
    assert (table["predicted"] - table["detected"]).abs().max() < 0.05


def separate_spheres(bids):
    """ROIs three voxels apart, whose noise is close to independent."""
    mask = nib.load(next(bids.glob("derivatives/fmriprep/**/*brain_mask.nii.gz")))
    inner = np.argwhere(ndimage.binary_erosion(mask.get_fdata() > 0))
    centres = nib.affines.apply_affine(mask.affine, inner[(inner % 3 == 0).all(axis=1)])
    return "\n".join(f"r{n} = {{ center = {xyz} }}" for n, xyz in enumerate(centres.tolist()))


def roi_tests(bids, out, settings):
    study, visits = find_study(bids, out, settings)
    job = Job(study)
    for visit in visits:
        write_trials(job, visit)
        fit_participant(job, visit)
    infer_group_maps(job, visits)
    analyse_rois(job, visits)
    return read_result(study.outputs.table("roi_tests"))


def test_power_from_a_pilots_noise_matches_the_whole_pipeline(tmp_path):
    """Images to `roi_tests.tsv`. The effect fills the brain, so every ROI replicates the study."""
    effect = PLANTED | {"upe": 0.5, "p_stop": 0.8, "stop_success": 0.03, "stop_error": 0.1}
    truth = {"upe": 0.5, "pstop": 0.8, "spe": -0.8, "pstopStopMinusGo": -1}
    truth |= {"stopMinusGo": 0.065, "errorMinusSuccess": 0.07}
    config, tests = tmp_path / "rois.toml", []
    for seed in range(6):
        keys = {"participants": 20, "groups": [], "voxel_size": 6, "schedule": {}, "seed": seed}
        bids = tiny_study(tmp_path / f"bids{seed}", **keys, effects={"all": effect})
        group = "[group]\npermutations = 20\ncontrasts = ['go']"
        config.write_text(f"{group}\n[rois]\n{separate_spheres(bids)}")
        out = tmp_path / f"out{seed}"
        tests.append(roi_tests(bids, out, load_settings([config])))
    tests = pd.concat(tests).query("term == 'mean' and contrast in @truth")
    tests = tests[tests["roi"].str.fullmatch(r"r\d+")]
    print(len(tests) // len(truth), "tests of each contrast")
    detected = (tests["p"] < 0.05).groupby(tests["contrast"]).mean()
    analysis = design_power(noise_from=tmp_path / "out0", effects=truth, effect_sd=0, slope_sd=0)
    compare(analysis, 20, detected)


def fitted_effects(scan, effect, gains, rng):
    """A participant's estimates in as many independent regions as there are gains."""
    designs = build_designs(scan.trials, scan.runs, Settings().first_level, scan.duration)
    response = PlantedResponse.of(effect, 1, scan.trials, "spm")
    series = []
    for run in scan.runs:
        rows = scan.trials[scan.trials["run"] == run.label]
        course = response.time_course(rows, scan.duration, run.times)
        shocks = rng.normal(size=(len(course) + 50, len(gains)))
        noise = signal.lfilter([1, -0.3], [1, -0.6], shocks, axis=0)[50:]
        series.append(100 + np.outer(course - course.mean(), gains) + 0.3 * noise / noise.std())
    glm = Glm(designs.models)
    return dict(zip(glm.contrasts, glm.fit(np.vstack(series).astype("f4")).effect, strict=True))


def detection_rates(scans, n, first_group, rng):
    """In 2,000 studies of `n` of these people, whose true effects have an SD as large as 1 gain."""
    effect = EffectSettings(**PLANTED, upe=0.6, p_stop=0.4, stop_success=0.05, stop_error=0.05)
    members = rng.permuted(np.tile(np.arange(len(scans))[:, None], 2000), axis=0)[:n]
    gains = rng.normal(size=(len(scans), 2000))
    gains[members[: first_group or n], np.arange(2000)] += 1
    people = [
        fitted_effects(scan, effect, own, rng) for scan, own in zip(scans, gains, strict=True)
    ]
    rates = {}
    for contrast in TRUE_EFFECTS:
        values = np.array([each.get(contrast, np.full(2000, np.nan)) for each in people])
        values = np.take_along_axis(values, members, axis=0)
        if first_group:
            groups = np.split(values, [first_group])
            test = stats.ttest_ind(*groups, equal_var=False, nan_policy="omit")
        else:
            test = stats.ttest_1samp(values, 0, nan_policy="omit")
        rates[contrast] = (test.pvalue < 0.05).mean()
    return rates


TRUE_EFFECTS = {"upe": 0.6, "pstop": 0.4, "pstopStopMinusGo": 1.2, "stopMinusGo": 0.05}
ASSUMED = {"effects": TRUE_EFFECTS, "effect_sds": TRUE_EFFECTS}


def test_power_for_unequal_groups_who_vary():
    rng = np.random.default_rng(1)
    scans = [planned_scan(trial_schedule(seed=seed), Settings(), rng) for seed in range(120)]
    analysis = design_power(**ASSUMED, term="group", group_share=34 / 96, sample_sizes=[96])
    compare(analysis, 96, detection_rates(scans, 96, 34, rng))


@pytest.mark.parametrize("dataset", ["ds000030", "ds002790"])
def test_power_on_real_events(shared_data, dataset):
    rng, events = np.random.default_rng(2), shared_data / "events" / dataset
    everyone = Settings.model_validate({"power": {"participants": 300}})
    visits = find_events(events, everyone, None, None)
    scans = [scan for _, scan in recorded_scans(visits, everyone, rng)]
    analysis = design_power(**ASSUMED, events=events, sample_sizes=[25])
    compare(analysis, 25, detection_rates(scans, 25, None, rng))
