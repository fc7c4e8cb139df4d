"""The fit against textbook GLS and nilearn, and its false positive rate."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from pstop.analyses.first_level.maths.glm import Glm, contrast_variances, t_to_z
from pstop.analyses.first_level.maths.noise import N_LAGS, Candidates, Whitener, _residual_transfer
from tests.analyses.first_level.helpers import (
    TWO_DERIVATIVES,
    as_bold,
    designs_for,
    fit,
    make_noise,
    make_runs,
    make_trials,
)


def arma_correlation(ar, ma, n):
    weights = np.r_[1, (ar + ma) * ar ** np.arange(1000)]
    covariance = np.array([weights[: len(weights) - lag] @ weights[lag:] for lag in range(n)])
    return linalg.toeplitz(covariance / covariance[0])


def dense(design):
    table = design.to_frame()
    kept = table.pop("censored").to_numpy() == 0
    return table.drop(columns=["run", "time"])[kept], kept


def percent_change(series, runs):
    blocks = np.split(series.astype(float), np.cumsum([len(run.censored) for run in runs])[:-1])
    return np.vstack([100 * b / b[~r.censored].mean(0) for b, r in zip(blocks, runs, strict=True)])


@pytest.fixture(scope="module")
def participant():
    rng = np.random.default_rng(0)
    trials, runs = make_trials(rng, 2, 50), make_runs(rng, [90, 120], censor=0.05)
    return trials, runs, as_bold(make_noise(rng, "ar1 and white", runs, 12), runs, rng)


def test_each_voxel_equals_textbook_gls_with_its_noise_model(participant):
    trials, runs, series = participant
    designs = designs_for(trials, runs, **TWO_DERIVATIVES)
    glm = Glm(designs.models)
    estimates, percent = glm.fit(series), percent_change(series, runs)
    for design in designs.models:
        table, kept = dense(design)
        x = table.to_numpy()
        for voxel, (_, ar, ma) in enumerate(estimates.noise.T.astype(float)):
            blocks = (arma_correlation(ar, ma, len(run.censored)) for run in runs)
            precision = np.linalg.inv(linalg.block_diag(*blocks)[kept][:, kept])
            covariance = np.linalg.inv(x.T @ precision @ x)
            beta = covariance @ x.T @ precision @ percent[kept, voxel]
            residual = percent[kept, voxel] - x @ beta
            scale = residual @ precision @ residual / (len(x) - x.shape[1])
            unit_variances = contrast_variances(design, ar, ma)
            for name, weights in design.contrasts.items():
                c, row = np.pad(weights, (0, x.shape[1] - len(weights))), glm.contrasts.index(name)
                variance = c @ covariance @ c * scale
                assert estimates.effect[row, voxel] == pytest.approx(
                    c @ beta, abs=1e-4 * variance**0.5
                )
                assert estimates.variance[row, voxel] == pytest.approx(variance, rel=1e-4)
                assert unit_variances[name] * scale == pytest.approx(variance, rel=1e-6)


def test_guarded_slopes_equal_the_textbook_mixed_model(participant):
    trials, runs, series = participant
    designs = designs_for(trials, runs)
    glm = Glm(designs.models)
    estimates, percent = glm.fit(series), percent_change(series, runs)
    for design in designs.models:
        table, kept = dense(design)

        def noise(ar, ma, kept=kept):
            blocks = (arma_correlation(ar, ma, len(run.censored)) for run in runs)
            return linalg.block_diag(*blocks)[kept][:, kept]

        fixed = ~table.columns.isin(np.array(design.regressors)[design.is_derivative])
        x, z = table.to_numpy()[:, fixed], design.shape_columns[kept]
        precision = np.linalg.inv(noise(0.6, -0.3) + z @ z.T)
        solver = np.linalg.solve(x.T @ precision @ x, x.T @ precision)
        for name in design.guarded:
            weights = np.pad(design.contrasts[name], (0, len(fixed) - len(design.regressors)))
            estimator, row = weights[fixed] @ solver, glm.contrasts.index(name)
            # The reference noise is ARMA(0.6, -0.3) to two digits.
            errors = estimates.variance[row] ** 0.5
            differences = estimates.effect[row] - estimator @ percent[kept]
            assert np.abs(differences / errors).max() < 0.01
            variance = estimator @ noise(0.8, 0.1) @ estimator
            assert contrast_variances(design, 0.8, 0.1)[name] == pytest.approx(variance, rel=0.005)


def test_trial_types_do_not_pay_for_the_guard(participant):
    trials, runs, _ = participant
    for design, plain in zip(
        *(designs_for(trials, runs, **s).models for s in ({}, TWO_DERIVATIVES)), strict=True
    ):
        guarded, unguarded = contrast_variances(design), contrast_variances(plain)
        assert all(guarded[name] == pytest.approx(unguarded[name]) for name in design.unguarded)
    assert "stopMinusGo" in designs_for(trials, runs).models[0].unguarded


def test_ols_agrees_with_nilearn(participant):
    from nilearn.glm import compute_contrast
    from nilearn.glm.first_level import run_glm

    trials, runs, series = participant
    settings = TWO_DERIVATIVES | {"noise": "ols"}
    ours = {s: fit(trials, runs, series, stat=s, **settings) for s in ("effect", "variance", "z")}
    for design in designs_for(trials, runs, **settings).models:
        table, kept = dense(design)
        results = run_glm(percent_change(series, runs)[kept], table.to_numpy(), "ols")
        for name, weights in design.contrasts.items():
            theirs = compute_contrast(*results, np.pad(weights, (0, table.shape[1] - len(weights))))
            assert ours["effect"][name] == pytest.approx(theirs.effect_size(), rel=1e-4, abs=1e-4)
            assert ours["variance"][name] == pytest.approx(theirs.effect_variance(), rel=1e-4)
            assert ours["z"][name] == pytest.approx(theirs.z_score(), abs=1e-4)


def test_regressors_have_the_shape_of_nilearns(participant):
    from nilearn.glm.first_level import compute_regressor

    trials, runs, _ = participant
    onsets = trials.query("run == '1' and outcome == 'go'").onset.to_numpy()
    events = np.array([onsets, np.full_like(onsets, 1.3), np.ones_like(onsets)])
    theirs, _ = compute_regressor(events, "spm", runs[0].times, oversampling=200)
    ours = designs_for(trials, runs).models[0].to_frame().query("run == '1'")["go"]
    assert np.corrcoef(ours, theirs[:, 0])[0, 1] > 0.9999


def test_expected_residual_products_equal_the_trace_formula(participant):
    trials, runs, _ = participant
    design = designs_for(trials, runs).models[0]
    table, kept = dense(design)
    maker = np.zeros((len(kept), len(kept)))
    maker[np.ix_(kept, kept)] = np.eye(len(table)) - table.to_numpy() @ np.linalg.pinv(table)
    noise = linalg.block_diag(*(arma_correlation(0.7, -0.2, len(run.censored)) for run in runs))
    expected = [
        np.sum(maker @ noise @ maker * linalg.block_diag(np.eye(90, k=lag), np.eye(120, k=lag)))
        for lag in range(N_LAGS + 1)
    ]
    ours = _residual_transfer(runs, design.space.basis) @ arma_correlation(0.7, -0.2, 120)[0]
    assert ours == pytest.approx(expected)


@given(st.floats(0, 0.95), st.floats(-0.8, 0.8), st.lists(st.booleans(), min_size=1, max_size=25))
def test_whitening_leaves_independent_noise_across_gaps(ar, ma, censored):
    censored, n = np.array(censored), len(censored)
    matrix = np.eye(n)
    Whitener(Candidates.single(ar, ma), censored).whiten(matrix, np.array([n]))
    whitened = matrix @ arma_correlation(ar, ma, n) @ matrix.T
    np.testing.assert_allclose(whitened, np.diag(1.0 - censored), atol=1e-8)


@given(st.floats(-30, 30), st.floats(4, 2000))
def test_z_has_the_tail_probability_of_t(t, df):
    z = t_to_z(np.float32([t]), np.float32([df]))[0]
    assert z == pytest.approx(np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), df)), abs=2e-3)


def share_significant(z):
    return np.mean(np.abs(np.hstack(z)) > stats.norm.isf(0.025))


@pytest.mark.parametrize("kind", ["white", "ar1", "ar1 and white", "two time scales"])
@pytest.mark.parametrize(
    ("design", "lengths", "tr"),
    [
        ({}, [184], 2),
        ({}, [520], 0.7),
        ({"n_runs": 6, "n_trials": 48, "gap": 1.5, "jitter": 0}, [45] * 6, 2),
    ],
    ids=["TR 2", "TR 0.7", "six short runs"],
)
def test_false_positives_on_autocorrelated_noise(design, lengths, tr, kind):
    rng = np.random.default_rng(5)
    trials, runs = make_trials(rng, **design), make_runs(rng, lengths, tr, censor=0.02)
    z = fit(trials, runs, as_bold(make_noise(rng, kind, runs, 4000), runs, rng), stat="z")
    rate = share_significant(list(z.values()))
    print(f"false positives: {rate:.3f}")
    assert 0.045 < rate < 0.055


def test_false_positives_on_real_noise(shared_data):
    rng, z = np.random.default_rng(6), []
    for path in sorted((shared_data / "bold" / "haxby2001").glob("*_bold.nii.gz")):
        bold = nib.load(path).get_fdata(dtype=np.float32)
        motion = np.loadtxt(str(path).replace("bold.nii.gz", "motion.txt"))
        runs = make_runs(rng, [121], 2.5, motion=[motion])
        z += fit(make_trials(rng, 1, 90), runs, bold[bold.min(axis=3) > 0].T, stat="z").values()
    print(f"false positives: {share_significant(z):.3f}")
    assert 0.045 < share_significant(z) < 0.055


def test_a_noisy_run_that_holds_all_stop_errors_keeps_the_error_rate():
    rng = np.random.default_rng(7)
    trials, runs = make_trials(rng, 2), make_runs(rng, [184, 184])
    trials.loc[(trials.run == "1") & (trials.outcome == "stop_error"), "outcome"] = "stop_success"
    noise = make_noise(rng, "ar1", runs, 4000) * np.repeat([1, 3], 184)[:, None]
    z = fit(trials, runs, as_bold(noise, runs, rng), stat="z")
    assert all(0.035 < share_significant([values]) < 0.065 for values in z.values())
