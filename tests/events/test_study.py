"""One mapping for a whole study."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from pstop.api.inputs import read_trials
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.events import sample
from pstop.study.discovery import find_study
from pstop.workflows.cli import main
from pstop.workflows.engine.fingerprint import difference, shared_fingerprint
from pstop.workflows.engine.stages import TRIALS
from tests.study.helpers import as_events, per_outcome, touch, true_trials, write

PLAIN = ("go", "go", "go", "stop", "stop")


def path_of(root, person, folder="func"):
    return root / f"sub-{person}/{folder}/sub-{person}_task-stop_events.tsv"


def with_keys(seed, *, reverse=False):
    trials, side = true_trials(seed), np.resize([1, 2], 80)
    key = np.where((trials["outcome"] == "go_error") ^ reverse, 3 - side, side)
    return as_events(trials, PLAIN).assign(arrow=np.resize(["left", "right"], 80), key_press=key)


def n_of(outcome, root, person, **options):
    return (read_trials(root, participants=[person], **options)["outcome"] == outcome).sum()


def test_one_participant_is_read_as_among_all(tmp_path):
    for person in range(12):
        write(path_of(tmp_path, person), with_keys(person, reverse=person == 3))
    alone, everyone = read_trials(tmp_path, participants=["3"]), read_trials(tmp_path)
    assert list(alone["outcome"]) == list(everyone.query("participant_id == 'sub-3'")["outcome"])
    assert (alone["outcome"] == "go_error").sum() == 54
    assert n_of("go", tmp_path, "3", config={"events": {"swapped_buttons": True}}) == 54


def test_counterbalanced_keys_are_asked_for(tmp_path):
    for person in range(4):
        write(path_of(tmp_path, person), with_keys(person, reverse=person % 2))
    with pytest.raises(InputError, match=r"(?s)which key_press is right.*swapped_buttons = true"):
        read_trials(tmp_path, participants=["0"])


def test_one_run_with_swapped_buttons_leaves_no_doubt(tmp_path):
    for person in range(3):
        trials = true_trials(person)
        accuracy = per_outcome(trials, (0, 1, 0, 1, 0) if person == 2 else (1, 0, 0, 1, 0))
        events = as_events(trials, ("go", "go", "go", "successful stop", "failed stop"))
        write(path_of(tmp_path, person), events.assign(accuracy=accuracy))
    assert [n_of(name, tmp_path, "2") for name in ("go", "go_error", "go_omission")] == [54, 3, 3]


@pytest.mark.parametrize("lacking", ["stop_success", "stop_error"])
def test_one_person_may_lack_a_stop_outcome_but_not_all(tmp_path, lacking):
    for person in range(2):
        write(
            path_of(tmp_path, person), as_events(true_trials(person).query("outcome != @lacking"))
        )
    with pytest.raises(InputError, match="all 20 stop trials would"):
        read_trials(tmp_path)
    write(path_of(tmp_path, 2), as_events(true_trials(2)))
    assert n_of(lacking, tmp_path, "0") == 0


def test_files_beyond_the_sample_may_have_new_labels_and_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MAX_PARTICIPANTS", 1)
    vocabularies = [
        ("go", "go", "go", "stop", "stop"),
        ("go", "wrong go", "missed", "stop", "stop"),
        ("go", "go", "go", "stop", "catch"),
    ]
    for person, labels in enumerate(vocabularies):
        write(path_of(tmp_path, person), as_events(true_trials(person), labels))
    write(path_of(tmp_path, 3), as_events(true_trials(3)).rename(columns={"response_time": "RT"}))
    assert [n_of("go_error", tmp_path, person) for person in "013"] == [0, 3, 3]
    with pytest.raises(InputError, match=r"sub-2_task.*'catch'"):
        read_trials(tmp_path, participants=["2"])


def test_tables_go_stale_with_the_mapping_and_not_with_a_newcomer(tmp_path):
    def basis():
        study, _ = find_study(bids, tmp_path / "out", Settings(), needs_images=False)
        return shared_fingerprint(study, TRIALS) | {"inputs": {}, "upstream": {}}

    bids = tmp_path / "bids"
    (tmp_path / "out/log").mkdir(parents=True)
    write(path_of(bids, 0), with_keys(0))
    first = basis()
    write(path_of(bids, 1), with_keys(1).replace({"trial_type": {"go": "GO"}}))
    assert difference(first, basis()) is None
    for person in range(1, 12):
        write(path_of(bids, person), with_keys(person, reverse=True))
    assert "mapping" in difference(first, basis())
    assert n_of("go", bids, "0") == 3


def test_events_in_beh_serve_behaviour_and_no_scan(tmp_path):
    for person in "abc":
        write(path_of(tmp_path, person, "beh"), as_events(true_trials()))
    write(path_of(tmp_path, "a"), as_events(true_trials()).head(40))
    touch(tmp_path, "sub-c/func/sub-c_task-stop_bold.nii.gz")
    assert list(read_trials(tmp_path).groupby("participant_id").size()) == [40, 80, 80]
    _, visits = find_study(tmp_path, tmp_path / "derivatives/pstop", Settings(), needs_images=False)
    assert [(run.label, bool(run.events)) for run in visits[2].runs] == [
        ("1", False),
        ("beh-1", True),
    ]


def test_the_report_of_a_go_no_go_study_with_a_copy_and_fast_responses(tmp_path):
    bids, out = tmp_path / "bids", tmp_path / "out"
    for person in range(4):
        trials = true_trials()  # the same order and onsets for all
        trials["response_time"] += np.random.default_rng(person).normal(0, 0.02, 80)
        trials.loc[(trials["outcome"] == "go").idxmax(), "response_time"] = 0.05
        events = as_events(trials, ("go", "go", "go", "nogo", "nogo"))
        write(path_of(bids, person), events.drop(columns="stop_signal_delay"))
    path_of(bids, 4).parent.mkdir(parents=True)
    shutil.copy(path_of(bids, 1), path_of(bids, 4))
    assert main([str(bids), str(out), "behavior", "--n-cpus", "1"]) == 0
    exclusions = pd.read_csv(out / "group/exclusions.tsv", sep="\t")
    assert list(exclusions["participant_id"]) == ["sub-1", "sub-4"]
    assert "sub-4" in exclusions["reason"][0]
    report = (out / "report.html").read_text()
    assert "Go/no-go analysis" in report
    pages = [report, next(out.glob("sub-0/**/*.html")).read_text()]
    assert all("P(no-go)" in page and "Failed no-go" in page for page in pages)
    prose = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", report)
    assert not re.findall(r"SSRT|[Dd]elay|P\(stop\)|(?:[Ff]ailed|ful) stop|[Ss]top trial", prose)
    assert "3 responses came within 100 ms" in report
