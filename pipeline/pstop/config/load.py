"""Reading settings from presets and TOML files."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from pstop.config.settings import Settings
from pstop.errors import InputError, suggest

MAX_SETTINGS_BYTES = 1_000_000

# A later file replaces these whole: a blend of two files' entries is what neither asked for.
_REPLACED_TABLES = {
    ("rois",), ("events", "outcomes"), ("events", "rows"), ("events", "onset"),
    ("events", "response_time"), ("events", "stop_signal_delay"), ("events", "scores"),
}  # fmt: skip
_SYNTAX_HINTS = (
    ("[\u201c\u201d\u2018\u2019]", 'Use straight quotes (").'),
    ("[\u00a0\u200b\u202f]", "The line has an invisible character; type it again."),
    (r"=\s*-?\d+,\d", "Write decimals with a point, as in 0.8."),
    (r"=\s*-?\.\d", "Write a zero before the decimal point, as in 0.8."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r'"[^"]*\\', "In paths, use / or put the path in single quotes."),
    (r"^\s*[\w.]+\s*:", "Write `key = value`, with an equals sign."),
    (r"=\s*\[?\s*(?!true|false)[A-Za-z]", 'Put text in quotes, as in "text".'),
)

Model = TypeVar("Model", bound=BaseModel)
Key = tuple[str, ...]
Layer = tuple[Path, dict[str, Any]]
Config = Settings | Mapping[str, Any] | str | Path | Sequence[str | Path]


def load_settings(sources: Sequence[str | Path] | Path = ()) -> Settings:
    """Read and check settings.

    Parameters
    ----------
    sources : str, Path or sequence of these
        Presets' names and TOML files; a later one overrides an earlier one.

    Returns
    -------
    Settings
        A frozen object with an attribute for each table, and defaults filled in.
    """
    if isinstance(sources, str | Path):
        sources = [sources]
    layers = [(path, _read_layer(path)) for path in map(_locate, sources)]
    merged: dict[str, Any] = reduce(_merge, (content for _, content in layers), {})
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        faults = _explain(error, merged, Settings)
        lines = [f"{_source(key, layers)}: {fault}" for key, fault in faults.items()]
        raise InputError("\n".join(lines)) from None


def as_settings(config: Config) -> Settings:
    """Settings from what a notebook gives: a dict of tables, or presets and files."""
    if isinstance(config, Mapping):
        return validated(Settings, dict(config))
    return config if isinstance(config, Settings) else load_settings(config)


def validated(model: type[Model], values: dict[str, Any]) -> Model:
    """Settings from Python values, refused in the same words as those in a file."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(_explain(error, values, model).values())) from None


def presets() -> dict[str, Path]:
    """The bundled settings files, by name."""
    # An installed package holds them; an editable one finds them at the top of the checkout.
    installed = files("pstop") / "configs"
    folder = Path(str(installed)) if installed.is_dir() else Path(__file__).parents[3] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _locate(source: str | Path) -> Path:
    bundled = presets()
    if str(source) in bundled:
        return bundled[str(source)]
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"The settings {str(source)!r} are neither a file nor a preset. "
            + suggest(str(source), bundled)
        )
    return path.absolute()


def _read_layer(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is past the limit of 1 MB for settings. Is it the right file?")
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with UTF-8 encoding.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path} nests lists or tables too deeply to be settings.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {_explain_syntax(error, text)}") from None
    _anchor_tables(content.get("group"), path)
    return {key: _anchor(value, _children([Settings], key), path) for key, value in content.items()}


def _anchor_tables(group: object, source: Path) -> None:
    """A table that is not beside the settings file stays relative, to the BIDS folder."""
    tables = group.get("tables") if isinstance(group, dict) else None
    if isinstance(tables, list):
        for index, name in enumerate(tables):
            path = Path(str(_anchor(name, [Path], source)))
            if path.is_file():
                tables[index] = str(path)


def _explain_syntax(error: ValueError, text: str) -> str:
    position = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(position[1]) - 1] if position else text.strip().split("\n")[-1]
    line = line[:200]
    hint = next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, line)), "")
    return f"{error}.\n    {line.strip()}\n{hint}".strip()


def _flatten(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _flatten(argument)


def _fields(types: Sequence[object]) -> dict[str, object]:
    """The keys that a table of these types may hold, and the type of each."""
    models = [kind for kind in types if isinstance(kind, type) and issubclass(kind, BaseModel)]
    return {name: f.annotation for model in models for name, f in model.model_fields.items()}


def _children(types: Sequence[object], key: str) -> list[object]:
    """Every type that the value under `key` may have or contain."""
    for kind in types:
        if getattr(kind, "__origin__", None) is dict:
            return list(_flatten(get_args(kind)[-1]))
    return list(_flatten(_fields(types).get(key)))


def _anchor(value: object, types: Sequence[object], source: Path) -> object:
    """`value`, with each path in it starting from the folder of the file that names it."""
    if isinstance(value, dict):
        return {key: _anchor(item, _children(types, key), source) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchor(item, types, source) for item in value]
    if isinstance(value, str) and Path in types:
        return source.parent / (Path(value).expanduser() if value.startswith("~/") else value)
    return value


def _merge(earlier: dict[str, Any], later: dict[str, Any], key: Key = ()) -> dict[str, Any]:
    merged = dict(earlier)
    for name, value in later.items():
        blend = isinstance(value, dict) and isinstance(merged.get(name), dict)
        if blend and (*key, name) not in _REPLACED_TABLES:
            value = _merge(merged[name], value, (*key, name))
        merged[name] = value
    return merged


def _explain(error: ValidationError, values: dict[str, Any], model: type) -> dict[Key, str]:
    """A sentence for each faulty key. A key of several possible types has a fault for each."""
    faults: dict[Key, list[Mapping[str, Any]]] = {}
    for fault in error.errors():
        faults.setdefault(_written_key(fault["loc"], values), []).append(fault)
    parents = {key[:depth] for key in faults for depth in range(len(key))}
    return {key: _describe(key, faults[key], model) for key in faults if key not in parents}


def _source(key: Key, layers: list[Layer]) -> Path:
    return next(path for path, content in layers[::-1] if _written_key(key, content) == key)


def _written_key(location: Sequence[str | int], content: Any) -> Key:
    """The parts of pydantic's location that are keys in the file, without its type names."""
    key = []
    for part in location:
        if isinstance(content, dict) and part in content:
            key.append(str(part))
            content = content[part]
    return tuple(key)


def _describe(key: Key, faults: list[Mapping[str, Any]], model: type) -> str:
    name, fault = ".".join(key) or "settings", faults[0]
    if fault["type"] == "extra_forbidden":
        advice = _suggest_key(key, model, is_table=isinstance(fault["input"], dict))
        return f"unknown setting `{name}`. {advice}"
    if fault["loc"][-1:] == ("[key]",):
        choices = re.findall(r"'(\w+)'", fault.get("ctx", {}).get("expected", ""))
        return f"the name `{name}` is not allowed. " + (
            suggest(key[-1], choices) if choices else f"{fault['msg']}."
        )
    if missing := [f"`{each['loc'][-1]}`" for each in faults if each["type"] == "missing"]:
        return f"`{name}` needs {' and '.join(missing)}."
    if fault["type"] == "value_error":
        return f"`{name}`: {str(fault['ctx']['error']).rstrip('.')}."
    # A list whose items are all refused is also reported as empty.
    faults = [each for each in faults if each["type"] != "too_short"] or faults
    wishes = " or ".join(dict.fromkeys(map(_wish, faults)))
    value = (
        str(fault["input"]).lower() if isinstance(fault["input"], bool) else repr(fault["input"])
    )
    if name.endswith("_p") and "probability" not in wishes:
        wishes = f"be a probability, and {wishes.removeprefix('be ')}"
    return f"`{name}` has {value[:80]}, but should {wishes}."


def _wish(fault: Mapping[str, Any]) -> str:
    """What a value should be, in the words of TOML and not of Python."""
    if (fault["type"], fault.get("ctx")) == ("less_than", {"lt": 1}):
        return "be a probability, above 0 and below 1"
    by_type = {
        "tuple_type": "be a list in square brackets",
        "string_type": "be text in quotes",
        "model_type": "be a table of keys and values",
        "dict_type": "be a table of keys and values",
        "float_parsing": "be a number, with a point for decimals",
    }
    plain = re.sub(r"^\w+ should ", "", fault["msg"]).replace("False", "false")
    return by_type.get(fault["type"], plain)


def _suggest_key(key: Key, model: type, *, is_table: bool) -> str:
    """A near miss comes before the same word elsewhere, which may mean something else there."""
    siblings = _fields(reduce(_children, key[:-1], list[object]([model])))
    homes = [
        f"[{table}]"
        for table in _fields([model])
        if key[-1] in _fields(_children([model], table)) and (table,) != key[:-1]
    ]
    if key[1:] and key[-1] in _fields([model]) and is_table:
        return f"Write [{key[-1]}] as a table of its own."
    # At the top, only a table can be a misspelt table.
    may_be_misspelt = is_table or len(key) > 1
    is_near_miss = may_be_misspelt and get_close_matches(key[-1], siblings, cutoff=0.8)
    if homes and not is_near_miss:
        if key[1:]:
            elsewhere = f"A key of that name belongs under {' or '.join(homes)}"
            return f"{elsewhere}; [{'.'.join(key[:-1])}] takes {', '.join(siblings)}."
        return f"It belongs under {' or '.join(homes)}."
    return suggest(key[-1], siblings)
