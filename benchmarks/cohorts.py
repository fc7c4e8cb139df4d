"""Large fitted studies, made cheaply from a few people who were really fitted.

Everyone gets links to one of those people's files, with records that pstop accepts as current, and
effect maps from a pool of noise. The pool is small enough to stay in the system's file cache.
"""

import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from pstop.config.load import load_settings
from pstop.spaces.intents import BY_STAT
from pstop.spaces.kinds import space_of
from pstop.study.discovery import find_study
from pstop.study.statmaps import read_statmaps
from pstop.study.summaries import FitSummary
from pstop.workflows.engine.fingerprint import outputs_digest

N_SITES = 21
_INTENT = BY_STAT["effect"]
_POOL = 49  # fields, each used with both signs; an odd number gives both groups the same ones
_MARKS = re.compile(r'"(signature|extent)": "\w*"')  # by which a copied scan would be found


def enlarge(bids, out, config, n_people):
    """Replace a fitted study by one of `n_people`, in the groups case and control."""
    study, visits = find_study(bids, out, load_settings([config]))
    fitted = [study.outputs_of(visit) for visit in visits]
    pool = _write_pool(fitted, study.space, out.with_name("pool"), n_people)
    roots = bids, study.derivatives, out
    originals = [_Original(roots, visit.participant_id) for visit in visits]
    people = _people(n_people)
    for number, name in enumerate(people["participant_id"]):
        originals[number // 4 % len(originals)].copy_as(name, pool[number % len(pool)])
    people.to_csv(bids / "participants.tsv", sep="\t", index=False)
    (bids / "participants.json").unlink(missing_ok=True)
    for place, root in enumerate(roots):
        for original in originals:
            (root / original.name).rename(out.with_name(f"{original.name}_{place}"))


def _people(n_people):
    """A third have a sibling, who is at the same site."""
    rng = np.random.default_rng(0)
    families = np.cumsum(np.arange(n_people) % 6 != 1)
    return pd.DataFrame(
        {
            "participant_id": [f"sub-x{number:05}" for number in range(n_people)],
            "group": np.resize(["case", "case", "control", "control"], n_people),
            "family_id": families,
            "site": [f"site{number:02}" for number in families % N_SITES],
            "age": rng.uniform(9, 11, n_people).round(2),
            "sex": rng.choice(["F", "M"], n_people),
            "income": rng.normal(size=n_people).round(2),
        }
    )


def _write_pool(originals, space_name, folder, n_people):
    """Smooth noise around the originals' clear effects: each entry's files, by how names end."""
    outputs = originals[0]
    space, fit = space_of(outputs.mask, space_name), FitSummary.read(outputs.fit_summary)

    def read(stat):
        maps = [list(read_statmaps(own, fit, space, fit.contrasts, stat)) for own in originals]
        return np.mean(maps, axis=0, dtype=np.float32)

    def encoded(maps):
        if fit.is_compact:
            return {outputs.stack("effect"): space.encode_stack(fit.contrasts, maps, _INTENT)}
        pairs = zip(fit.contrasts, maps, strict=True)
        return {outputs.statmap(c, "effect"): space.encode_statistic(m, _INTENT) for c, m in pairs}

    effects, mask = read("effect"), space.read_map(outputs.mask) > 0
    spreads = 2 * effects[:, mask].std(axis=1).reshape(-1, *[1] * mask.ndim)
    signal = np.where(np.abs(read("z")) * np.sqrt(len(originals)) > 5, effects, 0)
    rng, pool = np.random.default_rng(0), []
    folder.mkdir()
    for _ in range(min(_POOL, -(-n_people // 2))):
        white = rng.standard_normal(mask.shape, np.float32)
        smooth = ndimage.gaussian_filter(white, 1.3)
        smooth /= smooth.std()
        noise = spreads * mask * [np.roll(smooth, 9 * n, axis=0) for n in range(len(effects))]
        for maps in (signal + noise, signal - noise):
            pool.append({})
            for like, content in encoded(maps).items():
                ending = like.name.removeprefix(outputs.stem)
                path = folder / f"{len(pool)}{ending}"
                path.write_bytes(content)
                pool[-1][ending] = path, _stamp(path, content)
    return pool


def _stamp(path, content):
    return {"size": len(content), "crc32": zlib.crc32(content), "mtime_ns": path.stat().st_mtime_ns}


class _Original:
    def __init__(self, roots, name):
        self.name, self._out = name, roots[-1]
        self._files, self._texts, self._records = [], {}, {}
        for root in roots:
            for path in sorted((root / name).rglob("*.*")):
                relative = str(path.relative_to(root))
                if path.parent.name == "log":
                    if path.suffix == ".json":
                        self._records[relative] = path.read_text()
                elif root == self._out and path.name.endswith("_summary.json"):
                    text = json.dumps(_without_digests(json.loads(path.read_text())))
                    self._texts[relative] = _MARKS.sub(r'"\1": ""', text)
                else:
                    self._files.append((root, relative))
        self._folders = {(root, str(Path(file).parent)) for root, file in self._files}
        self._folders.add((self._out, f"{name}/log"))

    def copy_as(self, name, effects):
        def renamed(text):
            return text.replace(self.name, name)

        stamps = {}
        for root, folder in self._folders:
            Path(root, renamed(folder)).mkdir(parents=True, exist_ok=True)
        for root, relative in self._files:
            source = f"{root}/{relative}"
            ending = "_space-" + relative.rpartition("_space-")[2]
            if ending in effects:
                source, stamps[renamed(relative)] = effects[ending]
            os.link(source, f"{root}/{renamed(relative)}")
        for relative, text in self._texts.items():
            path, content = self._out / renamed(relative), renamed(text).encode()
            path.write_bytes(content)
            stamps[renamed(relative)] = _stamp(path, content)
        results = {}
        for relative, text in reversed(self._records.items()):  # the trials, then the fit
            record = json.loads(renamed(text))
            record["outputs"] = {key: stamps.get(key, s) for key, s in record["outputs"].items()}
            record["basis"]["upstream"] = dict(results)
            results[record["stage"]] = outputs_digest(record)
            (self._out / renamed(relative)).write_text(json.dumps(record))


def _without_digests(summary):
    """Or else everyone is left out, as a copy of someone else."""
    return summary | {"digests": {}} if "digests" in summary else summary
