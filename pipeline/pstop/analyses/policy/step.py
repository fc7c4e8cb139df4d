"""`pstop policy`: the optimal stopping models' predictions."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pstop.analyses.policy.maths.experiments import run_experiments
from pstop.analyses.policy.maths.tables import COLUMNS, policy_tables
from pstop.analyses.policy.report import policy_section, verdict_text
from pstop.analyses.policy.settings import PolicySettings
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.threads import worker_threads
from pstop.config.settings import Settings
from pstop.report.standalone import write_results
from pstop.study.provenance import require_own_folder


def write_policy_results(
    out_dir: Path, settings: Settings, resources: Resources, progress: Progress = no_progress
) -> str:
    """Write the tables, figures and page. Returns the verdicts, as text to print."""
    require_own_folder(out_dir)
    tables = simulate_predictions(settings.policy, resources, progress)
    used = settings.model_dump(mode="json", include={"policy"})
    write_results(
        out_dir, "policy", tables, COLUMNS, used, lambda: policy_section(tables, settings.policy)
    )
    return verdict_text(tables["predictions"])


def simulate_predictions(
    settings: PolicySettings, resources: Resources, progress: Progress = no_progress
) -> dict[str, pd.DataFrame]:
    """The table of verdicts, and those behind each figure."""
    with worker_threads(resources) as pool:

        def apply(function: Callable[[Any], Any], conditions: Sequence[Any]) -> Iterator[Any]:
            for done, result in enumerate(pool.map(function, conditions), start=1):
                progress("Simulating conditions", done, len(conditions))
                yield result

        return policy_tables(run_experiments(settings, apply))
