"""Run the benchmarks, and print each area's table: `python -m benchmarks [AREA ...] [--write]`."""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import harness

AREAS = ("participant", "group", "behavior", "prediction", "workflow", "planning")


def measure(cases):
    """Prints each row as it comes."""
    print(harness.as_table([]))
    with tempfile.TemporaryDirectory() as scratch:
        for result in cases(Path(scratch)):
            print(harness.as_row(result), flush=True)
            yield result


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"of {', '.join(AREAS)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    mode.add_argument("--tiny", action="store_true", help="only check that the page's cases run")
    parser.add_argument("--large", action="store_true", help="also print cases that take minutes")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"unknown areas {sorted(unknown)}; choose from {AREAS}")
    harness.IS_TINY, failed = arguments.tiny, []
    for area in arguments.areas or AREAS:
        print(f"\n## {area}\n")
        start = time.perf_counter()
        try:
            module = importlib.import_module(f"benchmarks.{area}")
            results = list(measure(module.run))
            if arguments.write:
                harness.write_table(area, results)
            if arguments.large and hasattr(module, "run_large"):
                list(measure(module.run_large))
        except Exception:  # the other areas are still worth having
            traceback.print_exc()
            failed.append(area)
        print(f"\nThis took {time.perf_counter() - start:.0f} s.")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
