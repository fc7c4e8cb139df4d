"""Exact mappings for the files of well-known studies and programs, kept in `layouts.toml`."""

import tomllib
from pathlib import Path

from pstop.common.tables import Table
from pstop.events.settings import EventsSettings

TIME_KEYS = ("onset", "response_time", "stop_signal_delay")
ONSET_NAMES = ("onset", "Go.OnsetTime", "Go Stimulus Presentation Time")
_LAYOUTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_SIGNATURES = {name: layout.pop("signature") for name, layout in _LAYOUTS.items()}


def with_layout(table: Table, stated: EventsSettings) -> tuple[EventsSettings, str | None]:
    """The stated settings over those of the table's layout, and that layout's name."""
    name = next((name for name in _LAYOUTS if all(map(table.find, _SIGNATURES[name]))), None)
    if name is None:
        return stated, None
    known = EventsSettings.model_validate(_LAYOUTS[name])
    keys = known.stated()
    for key in TIME_KEYS:
        present = [each for each in getattr(known, key) or () if all(map(table.find, each.names))]
        keys[key] = present or None
    if stated.times_responses_from_signal:
        keys |= {"onset": None, "response_time": None}  # or the delay would count twice
    own = stated.stated()
    if stated.has_trial_types:
        del keys["outcomes"]
    elif "outcomes" in own:
        ignored = (*stated.outcomes["ignore"], *known.outcomes.get("ignore", ()))
        own["outcomes"] = {"ignore": ()} | keys["outcomes"] | {"ignore": ignored}
    return EventsSettings.model_validate(keys | own), name
