"""How often a brain that only adapts earns the name of a prediction error."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.rois.signature_maps import search_signatures
from pstop.analyses.rois.tables import RoiTables
from pstop.analyses.rois.values import RoiValues
from pstop.common.progress import no_progress
from pstop.common.resources import Resources
from pstop.spaces.base import Elements
from pstop.spaces.volume.space import Volume
from pstop.study.people import choose_people
from tests.analyses.group.helpers import people_table, smooth_noise
from tests.analyses.group.studies import GRID

# The worst case, in SDs between people: every part but the go slope is sure to pass, everywhere,
# and no bound on leaks helps.
MEANS = {"goPstop": 0, "stopSuccessPstop": -3, "stopErrorPstop": -3, "stopMinusGo": 3}
N_ROIS = 12
NO_LEAKS = SimpleNamespace(bounds=lambda *_: np.full(N_ROIS, np.nan))


def earned_names(n_studies, go_slope=0):
    """(studies, 2): whether any ROI, and whether any map, has a signature in either group."""
    rng, settings = np.random.default_rng(0), GroupSettings(permutations=399)
    table = people_table((16, 16), rng)
    people = choose_people(table, table["participant_id"], settings, "the table")
    designer, ids = Designer(people), people.ids
    design, elements = designer.design(ids), Elements(Volume(GRID), np.ones(GRID.shape, bool))
    means, names, found = MEANS | {"goPstop": go_slope}, list(map(str, range(N_ROIS))), []
    with ThreadPoolExecutor(1) as pool:
        loader = Loader(pool, Resources(), None, no_progress)
        for _ in range(n_studies):
            psc = {name: rng.normal(mean, 1, (N_ROIS, len(ids))) for name, mean in means.items()}
            values = RoiValues(names, np.ones(N_ROIS, bool), ids, psc, np.ones_like(psc["goPstop"]))
            signatures = RoiTables(values, designer, NO_LEAKS, settings.fwe).signatures(2)

            def read(_person, contrasts, *_):
                noise = smooth_noise(rng, 1, GRID.shape, fwhm=6).reshape(1, -1)
                return np.float32(noise + means[contrasts[0]])

            maps = SimpleNamespace(read_person=read)
            clusters = search_signatures(maps, design, elements, settings, loader)
            found.append(((signatures["signature"] != "none").any(), any(clusters)))
    return np.array(found)


def test_a_true_go_slope_earns_the_name():
    assert earned_names(1, go_slope=2).all()


@pytest.mark.slow
def test_adaptation_earns_the_name_in_at_most_one_study_in_twenty():
    found = earned_names(500)
    print("ROIs, maps:", found.mean(axis=0), "either:", found.any(axis=1).mean())
    assert found.any(axis=1).mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(found))
