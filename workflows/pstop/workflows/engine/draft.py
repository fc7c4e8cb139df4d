"""Replacing the group's results all at once.

Where whole results exist, a run works on a draft: hard links to them, under log/. The results
stay as they are, marked as out of date, until the draft is whole. After a failure, the next run
goes on from the draft.
"""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from pstop.common.writer import Writer
from pstop.study.records import StageLog
from pstop.study.study import Study
from pstop.workflows.engine.stages import GROUP_STAGES, REPORT, Stage

_NOTICE = (
    "These results are out of date: a later run has not finished. Run the same pstop command "
    "again, or its status level to see why."
)
_BANNER = f'<body>\n<p class="caution" role="alert">{_NOTICE}</p>'.encode()


def draft_folder(study: Study) -> Path:
    return study.outputs.root / "log" / "draft"


def working_folder(study: Study) -> Path:
    """Where the group's stages read and write."""
    draft = draft_folder(study)
    return draft if draft.exists() else study.outputs.root


def group_log(root: Path, stage: Stage) -> StageLog:
    return StageLog(root, root / "log", stage.name)


def open_draft(study: Study) -> None:
    """The caller holds the group's lock."""
    root, draft = study.outputs.root, draft_folder(study)
    if not draft.exists():
        if not group_log(root, REPORT).record():
            return
        unready = _cleared(draft)
        for stage in GROUP_STAGES:
            group_log(root, stage).link_into(unready)
        unready.rename(draft)
    Writer().write_text(root / "OUT_OF_DATE.txt", f"{_NOTICE}\n")
    _set_banner(study.outputs.report, _BANNER)


def publish_draft(study: Study, stages: list[Stage]) -> None:
    """Put these stages' results in place, and remove those that the draft has retired."""
    root, draft = study.outputs.root, draft_folder(study)
    if not draft.exists():
        return
    logs = {stage: (group_log(draft, stage), group_log(root, stage)) for stage in GROUP_STAGES}
    # No file is replaced until all have been written, and the report keeps its banner to the last.
    with ExitStack() as last:
        with ExitStack() as first:
            # The stack then replaces earlier stages first, so a file can pass to a later one.
            for stage, (source, target) in reversed(logs.items()):
                target.resume()
                record = source.record() if stage in stages else None
                if record and (record != target.record() or target.damage(record)):
                    commits = last if stage == REPORT else first
                    writer = commits.enter_context(target.writing(record))
                    for name in record["outputs"]:
                        writer.write_bytes(root / name, (draft / name).read_bytes())
        for source, target in logs.values():
            if source.record() is None and target.exists():
                target.retire()
        _set_banner(study.outputs.report, b"<body>")  # or it would be kept as the user's edit
    (root / "OUT_OF_DATE.txt").unlink(missing_ok=True)
    shutil.rmtree(draft.rename(_cleared(draft)))


def _cleared(draft: Path) -> Path:
    """A name that no run takes for a draft, while one is put together or taken apart."""
    shutil.rmtree(folder := draft.with_name(".draft"), ignore_errors=True)
    return folder


def _set_banner(report: Path, opening: bytes) -> None:
    with suppress(FileNotFoundError):
        page = report.read_bytes()
        if (changed := page.replace(_BANNER, b"<body>").replace(b"<body>", opening, 1)) != page:
            Writer().write_bytes(report, changed)
