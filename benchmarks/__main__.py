"""Run the benchmarks and print a Markdown table: `python -m benchmarks [AREA ...] [--large]`."""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

AREAS = sorted(
    path.stem
    for path in Path(__file__).parent.glob("*.py")
    if "\ndef run(scratch" in path.read_text()
)
HEADINGS = ("Job", "pstop", "Peak memory", "Peer", "Peer's time", "Ratio", "Note")


def as_time(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def as_row(result):
    cells = (
        result.job,
        as_time(result.seconds),
        f"{result.peak_mb:.0f} MB" if result.peak_mb else "",
        result.peer or "",
        as_time(result.peer_seconds),
        f"{result.peer_seconds / result.seconds:.1f}" if result.peer_seconds else "",
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"of {', '.join(AREAS)}")
    parser.add_argument("--large", action="store_true", help="add the cases that take minutes")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"unknown areas {sorted(unknown)}; choose from {AREAS}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for area in arguments.areas or AREAS:
        module = importlib.import_module(f"benchmarks.{area}")
        print(f"\n## {area}\n\n| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
        large = [module.run_large] if arguments.large and hasattr(module, "run_large") else []
        for cases in [module.run, *large]:
            with tempfile.TemporaryDirectory() as scratch:
                for result in cases(Path(scratch)):
                    print(as_row(result), flush=True)


if __name__ == "__main__":
    main()
