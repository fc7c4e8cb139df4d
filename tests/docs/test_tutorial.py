"""The tutorial, on a study that is small enough to take seconds."""

from tests.docs.tutorial import assert_what_the_tutorial_says, follow_tutorial, run_here

SMALL = """
[simulate]
participants = 16
voxel_size = 12
schedule = { runs = 1, trials_per_run = 200 }
noise = { sd = 0.2 }
[group]
contrasts = ["upe"]
permutations = 199
[rois]
dacc = { center = [-3, 14, 40] }
"""


def test_the_tutorial_finds_the_planted_difference_and_draws_it(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    follow_tutorial(tmp_path, lambda words: run_here([*words, "--config", "small.toml"]))
    assert_what_the_tutorial_says(tmp_path)
