import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.plotting import plot_glass_brain
from PIL import Image

from pstop import api
from pstop.common.processes import map_in_forks
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.report.figures import encode_figure, figure_style
from pstop.spaces.volume.glass import glass_views
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.talairach import to_talairach
from tests.workflows.pins import unpack_format_1


def test_a_finished_run_gives_its_tables_maps_and_figures(results, tmp_path):
    loaded = api.load_results(results)
    cluster = loaded.tables["clusters"].query("term == 'group'").iloc[0]
    z = loaded.maps[f"{cluster['contrast']}:group:thresholded"].get_fdata()
    assert np.abs(z).max() == pytest.approx(abs(cluster["peak_z"]), rel=1e-5)
    assert set(loaded.figures) == {path.stem for path in results.glob("figures/*.png")}
    for name in ("glass_brain", "motion"):
        with figure_style():
            (tmp_path / "again.png").write_bytes(encode_figure(loaded.figures[name])[1]["png"])
        again, stored = (
            Image.open(tmp_path / "again.png"),
            Image.open(results / f"figures/{name}.png"),
        )
        assert np.abs(np.asarray(again, float) - np.asarray(stored)).mean() < 3
    assert len(repr(loaded)) < 600
    with pytest.raises(KeyError, match="clusters"):
        loaded.tables["cluster"]
    with pytest.raises(InputError, match="no finished group results"):
        api.load_results(results, analysis="absent")


def test_a_folder_of_the_first_format_opens(tmp_path):
    unpack_format_1(tmp_path)
    loaded = api.load_results(next(tmp_path.rglob("provenance.json")).parent)
    assert all(isinstance(table, pd.DataFrame) for table in loaded.tables.values())
    assert loaded.maps["mask"].get_fdata().any()


def test_results_print_briefly():
    schedule = api.trial_schedule(runs=1, trials_per_run=200)
    trials = schedule.join(api.simulate_participant(schedule["is_stop"], schedule["run"]))
    noise = np.random.default_rng(0).normal(100, 1, (2, 2, 2, 170))
    bold, mask = (nib.Nifti1Image(values, np.eye(4)) for values in (noise, np.ones((2, 2, 2))))
    fit = api.fit_first_level(bold, trials, mask=mask, repetition_time=2, duration=1)
    assert "stopMinusGo" in repr(fit)
    assert len(repr(fit) + repr(fit.designs)) < 1000


def test_forks_return_results_in_order_and_pass_errors_on():
    assert list(map_in_forks(lambda n: n * n, range(5), Resources(2))) == [0, 1, 4, 9, 16]
    with pytest.raises(ZeroDivisionError):
        list(map_in_forks(lambda n: 1 / n, range(3), Resources(2)))


def test_a_sphere_of_the_papers_goes_back_to_its_published_talairach_peak():
    assert to_talairach([13, -16, 18]).round().tolist() == [11, -18, 19]  # the right thalamus


@pytest.mark.slow
def test_the_glass_brain_has_the_outlines_of_nilearn_around_the_same_place():
    affine = np.diag([-4.0, 4, 4, 1])
    affine[:3, 3] = 80, -112, -72
    z = np.zeros((41, 49, 41))
    z[30, 33, 28] = 5  # at -40, 20, 40
    views = glass_views(z, Grid(z.shape, affine), 5)
    display = plot_glass_brain(nib.Nifti1Image(z, affine), colorbar=False)
    for view, name, spot in zip(views, "xyz", [(20, 40), (-40, 40), (-40, 20)], strict=True):
        axes = display.axes[name].ax
        theirs = np.vstack(
            [
                (p.get_transform() - axes.transData).transform(p.get_path().vertices)
                for p in axes.patches
            ]
        )
        rows, columns = np.nonzero(view.pixels[..., 2] < 255)
        ours = np.vstack([stroke.curves.reshape(-1, 2) for stroke in view.outline])
        ours = (ours - (columns.mean(), rows.mean())) * (1, -1) + spot
        assert ours.min(axis=0) == pytest.approx(theirs.min(axis=0), abs=0.1)
        assert ours.max(axis=0) == pytest.approx(theirs.max(axis=0), abs=0.1)
    display.close()
