"""Small simulated studies for tests."""

from pstop.analyses.simulation.step import simulate_study
from pstop.common.resources import Resources
from pstop.common.results import read_result
from pstop.config.settings import Settings

NO_NOISE = {"sd": 0.001, "drift": 0, "motion": 0}


def tiny_settings(**simulate):
    """Eight people in two groups, with one run on 12 mm voxels; keys of [simulate] override."""
    tiny = {"participants": 8, "voxel_size": 12, "schedule": {"runs": 1, "trials_per_run": 144}}
    return Settings.model_validate({"simulate": tiny | simulate})


def tiny_study(bids_dir, **simulate):
    simulate_study(bids_dir, tiny_settings(**simulate), Resources())
    return bids_dir


def read_truth(bids_dir):
    """`participant_id session effect contrast value`."""
    return read_result(bids_dir / "derivatives" / "truth" / "effects.tsv")
