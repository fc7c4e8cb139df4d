"""Tables as people save them, and tables past the limits."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.api.inputs import read_confounds, read_events, read_participants
from pstop.common import tables
from pstop.common.results import read_result
from pstop.common.writer import Writer
from pstop.errors import InputError
from tests.study.helpers import as_events, assert_same, motion_table, true_trials, write

TRUTH = true_trials()
PEOPLE = "participant_id\tage\tgroup\nsub-01\t39.5\tpatient\nsub-1\tn/a\tNone\nsub-NA\t28\tn/a\n"

SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";").replace(".", ","),
    "decimal commas": lambda text: text.replace(".", ","),
    "spaces": lambda text: text.replace("\t", " \t ").replace("\n", "\u00a0\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n\n", 2),
    "title rows": lambda text: "Stop task, wave 2\t\t\nExported on Monday\n\n" + text,
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "quotes": lambda text: '"' + text.strip().replace("\t", '","').replace("\n", '"\n"') + '"',
    "empty for n/a": lambda text: text.replace("n/a", ""),
}


def resave(path, how):
    path.write_bytes(SAVED_AS[how](path.read_text()).encode())
    return path


def people(folder, text, **options):
    (folder / "participants.tsv").write_text(text)
    return read_participants(folder, **options)


@pytest.mark.parametrize("how", SAVED_AS)
def test_the_way_of_saving_changes_nothing(tmp_path, how):
    assert_same(read_events(resave(write(tmp_path / "e.tsv", as_events(TRUTH)), how)), TRUTH)

    motion = motion_table(20)
    path = resave(write(tmp_path / "c.tsv", motion), how)
    assert_same(read_confounds(path, repetition_time=2, motion=6).regressors, motion)

    clean = people(tmp_path, PEOPLE, covariates=["age"])
    resave(tmp_path / "participants.tsv", how)
    assert_same(read_participants(tmp_path, covariates=["age"]), clean)


def test_labels_stay_text_and_distinct(tmp_path):
    table = people(tmp_path, PEOPLE.replace("sub-", ""), covariates=["age", "group"])
    assert list(table["participant_id"]) == ["sub-01", "sub-1", "sub-NA"]
    assert list(table["age"].fillna(-1)) == [39.5, -1, 28]
    assert list(table["group"].fillna("missing")) == ["patient", "None", "missing"]


def test_a_capitalised_group_column_is_still_the_default(tmp_path):
    assert people(tmp_path, PEOPLE.replace("group", "Group"))["group"][0] == "patient"


def test_participants_are_optional_but_not_misnamed(tmp_path):
    assert read_participants(tmp_path).empty
    (tmp_path / "participants.tsv.txt").write_text(PEOPLE)
    with pytest.raises(InputError, match="Rename"):
        read_participants(tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("sub-01\t20\tcontrol", "line 5: sub-01 is also on line 2"),
        ("sub-05\t20", r"line 5: 2 cell\(s\) under 3"),
        ("sub-05\t20\tcontrol\tlate", r"line 5: 4 cell\(s\) under 3"),
        ("Total\t67.5\t", "line 5: 'Total' is not a participant id"),
        ("sub-05\tunknown\tcontrol", "age is 'unknown' for sub-05"),
        ("sub-05\t1,234\tcontrol", "thousands"),
        ("sub-05\t20\tPatient", "one spelling"),
        ('sub-05\t20\t"\nsub-06\t20\t"', "line 5: a quotation mark"),
        ("7\t20\tcontrol", "write sub-007 here"),
    ],
)
def test_unclear_rows_are_refused(tmp_path, row, message):
    (tmp_path / "sub-007").mkdir()
    with pytest.raises(InputError, match=message):
        people(tmp_path, f"{PEOPLE}{row}\n", covariates=["age", "group"])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(tmp_path, encoding):
    (tmp_path / "participants.tsv").write_text(PEOPLE.replace("None", "témoin"), encoding=encoding)
    with pytest.raises(InputError, match="not UTF-8"):
        read_participants(tmp_path)


def test_a_link_without_content_names_datalad(tmp_path):
    (tmp_path / "participants.tsv").symlink_to(tmp_path / "annex/key")
    with pytest.raises(InputError, match="datalad get"):
        read_participants(tmp_path)


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"))
def test_any_number_survives_either_decimal_mark(value, mark):
    assert tables.parse_number(repr(value).replace(".", mark)) == value


@given(st.data())
def test_damaged_events_are_read_or_refused(tmp_path_factory, data):
    text = as_events(TRUTH.head(12)).to_csv(sep="\t", index=False)
    start = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text('\t\n",.-0e9 gostp', max_size=6))
    path = tmp_path_factory.getbasetemp() / "damaged.tsv"
    path.write_text(text[:start] + damage + text[start + data.draw(st.integers(0, 30)) :])
    try:
        trials = read_events(path)
    except InputError as refusal:
        assert str(path) in str(refusal)
    else:
        assert trials["onset"].is_monotonic_increasing


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
def test_tables_past_the_limits_are_refused_within_300_mb(tmp_path):
    with (tmp_path / "bytes.tsv").open("wb") as file:
        file.truncate(5_000_000_000)  # sparse, so it takes no disk
    (tmp_path / "rows.tsv").write_text("onset\n" + "1\n" * (tables.MAX_ROWS + 1))
    (tmp_path / "line.tsv").write_text("onset" + "\t" * (tables.MAX_LINE_LENGTH + 1))
    header = "\t".join(["onset", *map(str, range(999))])
    (tmp_path / "cells.tsv").write_text(header + "\n" + ("\t".join(["10"] * 1000) + "\n") * 3001)
    script = """
import pathlib, resource, sys
from pstop.common.tables import InputError, read_table
resource.setrlimit(resource.RLIMIT_AS, (300_000_000, 300_000_000))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_table(path, "onset".__eq__, "onset")
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout.count("past the limit") == 4, done.stderr


def column_of(folder, name, cells, others="1", **options):
    rows = [f"sub-{n}\t{cell}\t{others if n == 0 else n}\n" for n, cell in enumerate(cells)]
    text = f"participant_id\t{name}\tage\n" + "".join(rows)
    return people(folder, text, **options)[name].fillna("missing").tolist()


def test_each_sex_is_one_value(tmp_path):
    cells = ["M", "male", "F", "female", "M", "Female", "female", "other"]
    expected = ["M", "M", "female", "female", "M", "female", "female", "other"]
    assert column_of(tmp_path, "sex", cells) == expected
    assert column_of(tmp_path, "site", [*"ABCMm"]) == [*"ABCMm"]


def test_a_group_named_na_is_kept_and_a_missing_value_is_not(tmp_path):
    cells = ["NA", "EU", "NA", "EU"]
    assert column_of(tmp_path, "group", cells) == cells
    assert column_of(tmp_path, "group", cells, others="NA") == ["missing", "EU"] * 2  # as R writes
    assert column_of(tmp_path, "group", ["NA", "NA", *"ab" * 9])[:2] == ["missing"] * 2


@pytest.mark.parametrize(
    "cells", [["1,234.5", "2,100.0", "980"], ["1.234,5", "980"], ["1 234", "2 100"], ["$5", "$6"]]
)
def test_a_few_dressed_numbers_do_not_become_categories(tmp_path, cells):
    with pytest.raises(InputError, match="plain number"):
        column_of(tmp_path, "income", cells, covariates=["income"])


@given(st.lists(st.text("'=+-@ 1ev", min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.tsv"
    table = pd.DataFrame({"group": names, "-x": -1.5})
    Writer().write_table(path, table, dict.fromkeys(table, ""))
    for cell in path.read_text().replace("\n", "\t").split("\t"):
        assert not cell.lstrip().startswith(tuple("=+-@")) or np.isfinite(float(cell))
    assert read_result(path).to_dict("list") == table.to_dict("list")


def test_an_apostrophe_in_a_format_1_table_is_kept(tmp_path):
    (tmp_path / "old.tsv").write_text("group\n'=a\n=b\n")
    (tmp_path / "old.json").write_text('{"group": {"Description": "The group"}}')
    assert read_result(tmp_path / "old.tsv")["group"].tolist() == ["'=a", "=b"]
