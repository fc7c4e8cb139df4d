import pandas as pd

from pstop.common.results import read_result
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import tiny_study

_SETTINGS = """
[predict]
outcome = "relapse"
covariates = ["age"]
repeats = 1
fold_trees = 20
trees = 20
bootstraps = 100
cluster_permutations = 3
permutations = 2
"""


def test_the_papers_preset_from_the_command_line(tmp_path, capfd):
    bids = tiny_study(tmp_path / "bids", participants=24, outcome="relapse", voxel_size=20)
    out, config = tmp_path / "out", tmp_path / "study.toml"
    config.write_text(_SETTINGS)
    people = pd.read_csv(bids / "participants.tsv", sep="\t")

    def run(level, first_outcome):
        people.loc[0, "relapse"] = first_outcome
        people.to_csv(bids / "participants.tsv", sep="\t", index=False)
        arguments = bids, out, level, "--config", "harle2015", "--config", config, "--n-cpus", 2
        status = main(list(map(str, arguments)))
        return status, " ".join("".join(capfd.readouterr()).split())

    assert run("participant", "n/a")[0] == 0
    status, said = run("predict", "unsure")
    assert status == 2 and "has 3 values" in said and "Traceback" not in said
    status, said = run("predict", "n/a")
    assert status == 0 and "is missing for 1 of 24 participants" in said
    assert read_result(out / "group" / "prediction.tsv")["p_permutation"].notna().all()
    assert len(read_result(out / "group" / "prediction_half_split.tsv")) == 4
    exclusions = read_result(out / "group" / "exclusions.tsv")
    left_out = exclusions["participant_id"][exclusions["reason"].str.contains("prediction")]
    assert left_out.tolist() == [people.loc[0, "participant_id"]]
    report = (out / "report.html").read_text()
    assert "Nested cross-validation: test" in report and "Half split: test" in report
