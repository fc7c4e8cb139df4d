"""The manual's settings, examples and commands work, and it leaves nothing out."""

import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from pstop.config.load import load_settings
from pstop.config.settings import Settings
from pstop.workflows.cli import main
from pstop.workflows.cli.arguments import parse
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import run_apart

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE_PAGES = [page for page in PAGES if page.stem != "tutorial"]  # it has a test of its own

# Added to every command, so that it takes seconds.
SMALL = """
[simulate]
participants = 6
voxel_size = 20
[group]
permutations = 99
[predict]
repeats = 1
fold_trees = 20
trees = 20
[power]
participants = 4
[policy]
trials = 100
"""


def blocks(language, pages):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in pages
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


def commands(page):
    fenced = re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
    return [
        shlex.split(line, comments=True)[1:]
        for line in "".join(fenced).splitlines()
        if line.startswith("pstop ")
    ]


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for part in get_args(annotation):
        yield from keys_of(part)


@pytest.mark.parametrize("table", Settings.model_fields)
def test_every_setting_is_documented_under_its_table(table):
    sections = (ROOT / "docs" / "settings.md").read_text().split("\n## ")
    text = "".join(section for section in sections if section.startswith(f"`[{table}"))
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert set(keys_of(Settings.model_fields[table].annotation)) - quoted == set()


def test_the_default_preset_holds_the_defaults():
    assert load_settings(["default"]).model_dump() == Settings().model_dump()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (target or page.name)).read_text(errors="replace")  # or a picture
        headings = re.findall(r"^#+ (.*)", text, re.M)
        slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs


@pytest.mark.parametrize("text", blocks("toml", PAGES))
def test_settings_examples_load(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    for name in re.findall(r'"([\w.]+\.(?:gz|py))"', text):
        (tmp_path / name).touch()
    assert load_settings([tmp_path / "example.toml"]).model_fields_set


@pytest.mark.ci
@pytest.mark.parametrize("text", blocks("python", REFERENCE_PAGES))
def test_python_examples_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    names = {}
    exec(text, names)
    assert len(names) > 2


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.stem)
def test_commands_have_only_options_that_exist(page):
    for words in commands(page):
        assert vars(parse(words))


@pytest.fixture(scope="module")
def fitted_study(tmp_path_factory):
    """A folder with the names that the pages use."""
    folder = tmp_path_factory.mktemp("manual")
    bids = tiny_study(folder / "BIDS_DIR", participants=20, voxel_size=20, outcome="relapse")
    (folder / "small.toml").write_text(SMALL)
    (folder / "study.toml").write_text('[predict]\noutcome = "relapse"\n')
    assert run_apart(bids, folder / "OUT_DIR", "participant").returncode == 0
    shutil.copytree(folder / "OUT_DIR", folder / "PILOT_OUT_DIR")
    return folder


@pytest.mark.ci
@pytest.mark.parametrize(
    "page", list(filter(commands, REFERENCE_PAGES)), ids=lambda page: page.stem
)
def test_commands_run(page, fitted_study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted_study, tmp_path / "lab"))
    for words in commands(page):
        dry_run = ["--dry-run"] if "--slurm" in words else []
        assert main([*words, *dry_run, "--config", "small.toml"]) == 0, words


def test_the_tests_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"\btests/[\w/]+(?:\.py)?", text))
    assert named
    assert sorted(name for name in named if not (ROOT / name).exists()) == []


def test_pictures_are_small():
    sizes = {path.name: path.stat().st_size for path in (ROOT / "docs").rglob("*.png")}
    assert max(sizes.values()) < 150_000, sizes
