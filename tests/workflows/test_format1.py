"""An output folder of release 0.1.0, with and without its images."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from pstop.study.outputs import FORMAT_VERSION
from pstop.workflows.engine.stages import FIT
from tests.workflows.helpers import only, remade, results, run, use_instant_group_steps
from tests.workflows.pins import unpack_format_1


@pytest.fixture
def old(tmp_path):
    return unpack_format_1(tmp_path)


def command(old, level, more=""):
    (old / "more.toml").write_text(more)
    configs = ("--config", old / "settings.toml", "--config", old / "more.toml")
    return old / "bids", old / "out", level, *configs, "--n-cpus", 1


def participants(old):
    files = results(old / "out").items()
    return {name: content for name, content in files if "sub-" in name and ".html" not in name}


def as_if_of_an_earlier_model(old):
    """So that these tests do not rest on which stages have changed since the release."""
    for path in old.glob("out/sub-*/log/*.json"):
        record = json.loads(path.read_text())
        record["basis"]["results_version"] = 0
        path.write_text(json.dumps(record))


def test_archived_maps_are_used_and_the_report_describes_their_model(old):
    shutil.rmtree(old / "bids" / "derivatives")
    before = participants(old)
    (old / "out" / "group" / "clusters.tsv").unlink()
    assert run(*command(old, "all")) == 0
    assert participants(old) == before
    assert "upe\tmean" in (old / "out" / "group" / "clusters.tsv").read_text()
    report = " ".join((old / "out" / "report.html").read_text().split())
    assert "also had its time derivative and its dispersion derivative." in report
    if FIT.results_version > 1:
        assert "pstop 0.1.0 made, with version 1 of the first-level model" in report
        assert "the checks that need images were skipped" in report
    assert not (old / "out" / "log" / "replaced").exists()
    assert 'href="../report.html"' in only(old / "out", "sub-01*_quality.html").read_text()
    provenance = json.loads((old / "out" / "provenance.json").read_text())
    assert provenance["results_versions"]["fit"] == 1
    assert provenance["settings"]["first_level"]["hrf_basis"] == ["time", "dispersion"]
    assert remade(*command(old, "group")) == set()
    description = json.loads((old / "out" / "dataset_description.json").read_text())
    assert description["PstopFormatVersion"] == FORMAT_VERSION
    assert description["PstopSpaces"] == {"stop": ["MNI152NLin2009cAsym"]}


@pytest.mark.parametrize("level", ["behavior", "participant", "group", "all"])
def test_no_level_replaces_what_archived_maps_rest_on(old, monkeypatch, capfd, level):
    use_instant_group_steps(monkeypatch)
    as_if_of_an_earlier_model(old)
    for image in old.glob("bids/derivatives/**/*_bold.nii.gz"):
        image.unlink()
    before = participants(old)
    assert run(*command(old, level)) == 0
    assert run(*command(old, level, "learner.alpha = 0.5")) == 2
    assert "learner.alpha" in capfd.readouterr().err
    assert participants(old) == before


def test_settings_that_name_the_released_basis_give_the_released_maps(old):
    paths = sorted(old.glob("out/sub-01/*_statmap.nii.gz"))
    released = [nib.load(path).get_fdata() for path in paths]
    basis = 'first_level.hrf_basis = ["time", "dispersion"]'
    assert "sub-01 fit" in remade(*command(old, "participant", basis), "--participant-label", "01")
    assert len(paths) == 39
    for path, values in zip(paths, released, strict=True):
        np.testing.assert_allclose(nib.load(path).get_fdata(), values, rtol=1e-3, atol=1e-3)


def test_a_new_key_or_default_counts_only_if_the_user_set_it(old, monkeypatch):
    use_instant_group_steps(monkeypatch)
    shutil.rmtree(old / "bids" / "derivatives")
    for path in old.glob("out/sub-*/log/*_fit.json"):
        record = json.loads(path.read_text())
        settings = record["basis"]["settings"]
        del settings["first_level.min_trials"]
        settings["first_level.smoothing_fwhm"] = 7
        path.write_text(json.dumps(record | {"defaults": list(settings)}))
    assert run(*command(old, "all")) == 0
    provenance = json.loads((old / "out" / "provenance.json").read_text())
    assert provenance["settings"]["first_level"]["smoothing_fwhm"] == 7
    assert run(*command(old, "all", "first_level.smoothing_fwhm = 7")) == 0
    assert run(*command(old, "all", "first_level.smoothing_fwhm = 4")) == 2
    assert run(*command(old, "all", "first_level.min_trials = 6")) == 2


def test_people_fitted_by_different_models_are_never_pooled(old, monkeypatch, capfd):
    use_instant_group_steps(monkeypatch)
    as_if_of_an_earlier_model(old)
    for image in old.glob("bids/derivatives/**/sub-0*_bold.nii.gz"):
        image.unlink()
    before = participants(old)
    assert run(*command(old, "all")) == 2
    assert "different models" in capfd.readouterr().err
    assert run(*command(old, "group")) == 0
    assert participants(old) == before
    assert remade(*command(old, "participant"), "--participant-label", "10", "01") == {
        "sub-10 trials",
        "sub-10 fit",
    }
    record = json.loads(only(old / "out", "sub-10*_fit.json").read_text())
    assert record["basis"]["results_version"] == FIT.results_version
    assert run(*command(old, "group")) == 2
    assert "this version's model in MNI152NLin2009cAsym: sub-10" in capfd.readouterr().err
    assert run(*command(old, "group", 'exclude.participants = ["10"]')) == 0
