"""Random sequences of what a lab does to a study, against fresh runs."""

import hashlib
import pkgutil
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pstop.workflows.engine.draft import working_folder
from pstop.workflows.engine.plans import Request, read_study_state
from pstop.workflows.engine.stages import FIT, GROUP_STAGES, TRIALS
from tests.workflows.helpers import (
    add_space,
    only,
    results,
    run,
    run_until_killed,
    slow_first_response,
)

FIRST, SECOND = "MNI152NLin2009cAsym", "MNI152NLin6Asym"
PEOPLE = st.sampled_from(["sub-01", "sub-02"])
ACTIONS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from(["all", "group", "behavior", "participant"])),
    st.tuples(st.sampled_from(["archive", "unmount", "edit"]), PEOPLE),
    st.tuples(st.sampled_from(["restore", "other_space", "other_setting"]), st.none()),
    st.tuples(st.just("other_analysis"), st.sampled_from(["a", "b"])),
    st.tuples(st.just("kill"), st.integers(1, 80)),  # at which file put in place
    st.tuples(st.just("kill_command"), st.integers(1, 16)),
)


class Lab:
    def __init__(self, source, folder, fresh):
        self.bids, self.shelf = shutil.copytree(source, folder / "bids"), folder / "shelf"
        self.out, self.fresh = shutil.copytree(fresh(0.8, frozenset()), folder / "out"), fresh
        self.config, self.alpha, self.edited = folder / "settings.toml", 0.8, set()
        self.config.touch()
        add_space(self.bids, SECOND)

    def run(self, level, *options):
        options = options or ("--space", FIRST)
        status = run(self.bids, self.out, level, "--config", self.config, "--n-cpus", 1, *options)
        assert status in (0, 2)
        assert status or level == "participant" or not self._is_marked(options)

    def archive(self, person):
        self._shelve(Path("derivatives", "fmriprep", person))

    def unmount(self, person):
        self._shelve(Path(person))

    def restore(self, _):
        if self.shelf.exists():
            shutil.copytree(self.shelf, self.bids, dirs_exist_ok=True)
            shutil.rmtree(self.shelf)

    def edit(self, person):
        if (self.bids / person).exists() and person not in self.edited:
            slow_first_response(only(self.bids / person, "*_events.tsv"))
            self.edited.add(person)

    def other_setting(self, _):
        self.alpha = 0.5 if self.alpha == 0.8 else 0.8
        self.config.write_text(f"learner.alpha = {self.alpha}")

    def other_space(self, _):
        if not (self.out / "analyses" / "second").exists():
            self.restore(None)  # a first fit needs the images
        self.run("all", "--space", SECOND, "--analysis", "second")

    def other_analysis(self, name):
        self.run("group", "--space", FIRST, "--analysis", name)

    def kill(self, moment, *, in_worker=True):
        options = ("--config", self.config, "--space", FIRST, "--n-cpus", 1)
        run_until_killed(moment, self.bids, self.out, "all", *options, in_worker=in_worker)

    def kill_command(self, moment):
        self.kill(moment, in_worker=False)

    def maps(self):
        return {path.name for path in self.out.glob("sub-*/*_statmap.nii.gz")}

    def check_what_counts_as_done(self):
        if not any(self.bids.glob("sub-*")):
            return  # it is no dataset now, and every level refuses it
        expected = results(self.fresh(self.alpha, frozenset(self.edited)))
        for analysis, space in ((None, FIRST), ("a", FIRST), ("b", FIRST), ("second", SECOND)):
            if analysis and not (self.out / "analyses" / analysis).exists():
                continue
            request = Request(
                "status", self.bids, self.out, (str(self.config),), space=space, analysis=analysis
            )
            state = read_study_state(request)
            done = tuple(visit.name for visit in state.visits if state.visit_state(visit).is_done)
            for name, content in expected.items():
                if name.startswith(done) and name.endswith((".gz", "trials.tsv")):
                    assert (self.out / name.replace(FIRST, space)).read_bytes() == content
            for stage in filter(state.is_done, GROUP_STAGES):
                name = f"group/{stage.name}.tsv"
                found = (working_folder(state.study) / name).read_text()
                assert found == expected[name].decode().replace(FIRST, space)

    def _is_marked(self, options):
        folder = self.out / "analyses" / options[-1] if "--analysis" in options else self.out
        return (folder / "OUT_OF_DATE.txt").exists()

    def _shelve(self, path):
        if (self.bids / path).exists():
            (self.shelf / path).parent.mkdir(parents=True, exist_ok=True)
            (self.bids / path).rename(self.shelf / path)


def _digesting(stage):
    """A group step whose result changes with anything that its stage may read."""

    def step(job, visits):
        study, paths = job.study, []
        space = study.space if FIT in stage.after else None
        for outputs in map(study.outputs_of, visits):
            paths += [outputs.trials, *([outputs.statmap("upe", "effect")] if space else [])]
        earlier = (each for each in stage.after if each not in (TRIALS, FIT))
        tables = (study.outputs.table(each.name) for each in earlier)
        text = "".join(table.read_text() for table in tables if table.exists())
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
        job.writer.write_text(study.outputs.table(stage.name), f"{space} {digest}\n{text}")

    return step


@pytest.fixture
def play(bids, tmp_path_factory, monkeypatch):
    steps, resolve = {stage.step: _digesting(stage) for stage in GROUP_STAGES}, pkgutil.resolve_name
    monkeypatch.setattr(pkgutil, "resolve_name", lambda name: steps.get(name) or resolve(name))
    for folder in list(bids.glob("**/sub-03")):
        shutil.rmtree(folder)

    @cache
    def fresh(alpha, edited):
        folder = tmp_path_factory.mktemp("fresh")
        copy = shutil.copytree(bids, folder / "bids")
        for person in edited:
            slow_first_response(only(copy / person, "*_events.tsv"))
        (folder / "s.toml").write_text(f"learner.alpha = {alpha}")
        assert run(copy, folder / "out", "all", "--config", folder / "s.toml") == 0
        return folder / "out"

    def play(actions):
        folder = tmp_path_factory.mktemp("lab")
        lab = Lab(bids, folder, fresh)
        for name, argument in actions:
            before = lab.maps()
            getattr(lab, name)(argument)
            assert lab.maps() >= before
            lab.check_what_counts_as_done()
        lab.restore(None)
        assert run(lab.bids, lab.out, "all", "--config", lab.config, "--space", FIRST) == 0
        lab.check_what_counts_as_done()
        shutil.rmtree(folder)

    return play


SHARED_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@settings(SHARED_FIXTURES, max_examples=1)
@given(st.lists(ACTIONS, min_size=4, max_size=4, unique=True))
@example([("edit", "sub-01"), ("kill", 20), ("archive", "sub-01"), ("run", "all")])
def test_no_map_is_lost_and_what_is_done_equals_a_fresh_run(play, actions):
    play(actions)


@pytest.mark.slow
@settings(SHARED_FIXTURES, max_examples=40)
@given(st.lists(ACTIONS, min_size=6, max_size=14))
def test_the_same_over_many_long_sequences(play, actions):
    play(actions)
