"""Follows the tutorial. `python -m tests.docs.tutorial FOLDER` remakes the manual's pictures."""

import contextlib
import re
import shlex
import sys
from pathlib import Path

from PIL import Image

from pstop.common.results import read_result
from pstop.workflows.cli import main

DOCS = Path(__file__).parents[2] / "docs"
PICTURES = {"behavior": "behavior", "map": "map_upe_group", "dacc": "roi1_dacc"}
PICTURE_WIDTH = 1300  # pixels


def run_here(words):
    assert main(words) == 0, words


def follow_tutorial(folder, run_pstop=run_here, run_python=lambda code: exec(code, {})):
    """Save the page's settings files, and run its commands and code, in order."""
    blocks = re.findall(r"(.*?)```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S)
    with contextlib.chdir(folder):
        for prose, language, text in blocks:
            if language == "toml":
                Path(re.search(r"Save this as `(.+?)`", prose)[1]).write_text(text)
            elif language == "python":
                run_python(text)
            else:
                run_pstop(shlex.split(text)[1:])


def assert_what_the_tutorial_says(folder):
    results = folder / "results"
    for analysis in (results, results / "analyses" / "motion"):
        clusters = read_result(analysis / "group" / "clusters.tsv").query("p_study <= 0.05")
        assert clusters[["contrast", "term", "sign"]].to_numpy().tolist() == [["upe", "group", 1]]
        assert (clusters[["x", "y", "z"]] - [-3, 14, 40]).abs().max(axis=None) < 15
        assert "simulated" in (analysis / "report.html").read_text().lower()
    slopes = read_result(results / "group" / "behavior_models.tsv").query("term == 'p_stop'")
    assert slopes.set_index("model").loc["go_rt", "lower"] > 0
    assert all((results / "figures" / f"{name}.png").exists() for name in PICTURES.values())
    assert (folder / "figure2.pdf").read_bytes().startswith(b"%PDF")


def save_pictures(folder):
    for name, figure in PICTURES.items():
        picture = Image.open(folder / "results" / "figures" / f"{figure}.png").convert("RGB")
        picture.thumbnail((PICTURE_WIDTH, picture.height), Image.Resampling.LANCZOS)
        small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        small.save(DOCS / "images" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    work.mkdir()
    follow_tutorial(work)
    assert_what_the_tutorial_says(work)
    save_pictures(work)
