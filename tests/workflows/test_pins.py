"""Stored results count for as long as their version stands, so it must move when they do."""

from dataclasses import replace

import pytest

from tests.workflows import pins


@pytest.mark.parametrize("name", pins.STAGES)
def test_a_stages_results_are_the_pinned_ones(name, tmp_path):
    stage = pins.STAGES[name]
    differing = pins.changed(pins.read_pins(stage)["files"], pins.measure(stage, tmp_path))
    assert not differing, f"If this is meant, run: python -m tests.workflows.pins {name}"


def test_released_results_cannot_be_pinned_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(pins, "FOLDER", tmp_path)
    stage = replace(pins.STAGES["fit"], results_version=pins.RELEASED["fit"])
    pins.renew(stage, {"map": [1, 1.0, 0.5, 0.0]})
    pins.renew(stage, {"map": [1, 1.00001, 0.5, 0.0]})
    with pytest.raises(SystemExit, match="has been released"):
        pins.renew(stage, other := {"map": [1, 1.001, 0.5, 0.0]})
    pins.renew(replace(stage, results_version=stage.results_version + 1), other)
    assert pins.read_pins(stage)["files"] == other
