"""The command line's grammar. It imports nothing else of pstop, so that help is instant."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

LEVELS = {
    "check": "find every input problem, and show the time, memory and disk to expect",
    "behavior": "trial tables and behavioural statistics; needs no images",
    "participant": "trial tables, designs and first-level maps",
    "group": "group maps, cluster and ROI tables, behaviour and the report",
    "predict": "outcome prediction from the participants' maps",
    "all": "participant, group, and predict if an outcome is set",
    "export": "regressors for FSL, AFNI, SPM and BIDS tools; needs no images",
    "status": "show what is done, stale, failed or missing; changes nothing",
}
COMMANDS = {
    "demo": "Run the whole analysis on a bundled, simulated study.",
    "simulate": "Write a study with known effects, shaped like fMRIPrep's output.",
    "power": "Give the efficiency and power of a design or of a dataset's events.",
    "policy": "Simulate the optimal stopping models and judge their predictions.",
}
# Options that stand for the key of the same name in the command's table of the settings.
SETTING_OPTIONS = {
    "demo": {},
    "simulate": {
        "participants": "how many participants",
        "space": "MNI152NLin2009cAsym, or fsLR for CIFTI",
        "voxel_size": "in millimetres",
        "seed": "of the random numbers",
    },
    "power": {
        "runs": "how many runs",
        "trials_per_run": "how many trials in each run",
        "stop_rate": "the share of trials that are stop trials",
        "trial_duration": "in seconds",
        "gap": "the shortest time between trials, in seconds",
        "jitter": "the mean extra time between trials, in seconds",
        "repetition_time": "in seconds",
        "effect": "of trial-type contrasts, in percent signal change",
        "slope": "in percent per unit of P(stop), SPE or UPE",
        "noise_sd": "of a region's mean signal, in percent",
        "sample_sizes": "the numbers of participants to give power for",
        "term": "mean or group",
        "search": "look for better trial orders and jitter, and write them to OUT_DIR/events",
        "seed": "of the random numbers",
    },
    "policy": {"seed": "of the random numbers"},
}
_ALIASES = {"trials_per_run": ["--trials"], "repetition_time": ["--tr"]}
_FORMS: dict[str, dict[str, Any]] = {
    "sample_sizes": {"nargs": "+", "metavar": "N"},
    "search": {"action": "store_true"},
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **keywords: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(
            prog, description=description, formatter_class=formatter, allow_abbrev=False, **keywords
        )

    def option(self, name: str, *aliases: str, help: str, **keywords: Any) -> None:
        """Add an option, and unlisted, the underscore spelling that other BIDS Apps take."""
        action = self.add_argument(name, *aliases, help=help, **keywords)
        if "-" in name[2:]:
            spelling = "--" + name[2:].replace("-", "_")
            self.add_argument(spelling, dest=action.dest, help=argparse.SUPPRESS, **keywords)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"pstop {version('pstop')}")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments, with the level or the command's name as `command`."""
    # A dataset may itself be called `demo` or `power`.
    is_analysis = len(argv) > 2 and argv[2] in LEVELS and not argv[1].startswith("-")
    if argv and argv[0] in COMMANDS and not is_analysis:
        return command_parser(argv[0]).parse_args(argv[1:])
    parser = analysis_parser()
    arguments = parser.parse_args(argv or ["--help"])
    if (arguments.dry_run or arguments.wait) and not arguments.slurm:
        parser.error("--dry-run and --wait apply to cluster jobs; add --slurm")
    if arguments.slurm and arguments.command in ("check", "export", "status"):
        parser.error(f"{arguments.command} runs at once and submits nothing; remove --slurm")
    return arguments


def analysis_parser() -> argparse.ArgumentParser:
    levels = "\n".join(f"  {name:<12} {text}" for name, text in LEVELS.items())
    commands = "\n".join(f"  pstop {name:<9} {text}" for name, text in COMMANDS.items())
    parser = _Parser(
        "pstop",
        f"Model-based fMRI of the stop-signal task.\n\nlevels:\n{levels}",
        usage="pstop BIDS_DIR OUT_DIR LEVEL [options]",
        epilog=f"other commands, each with its own --help:\n{commands}\n\n"
        "exit status: 0 done, 2 bad input or settings, 1 anything else",
    )
    parser.add_argument("bids_dir", metavar="BIDS_DIR", type=_path, help="the raw BIDS dataset")
    parser.add_argument("out_dir", metavar="OUT_DIR", type=_path, help="the folder for results")
    parser.add_argument("command", metavar="LEVEL", choices=LEVELS, help="one of the levels above")
    _add_labels(parser, "participant", "sub-")
    _add_labels(parser, "session", "ses-")
    _add_task(parser)
    parser.option("--space", help="the images' space, where there are several; fsLR for CIFTI")
    parser.option("--atlas", help="the regional series' parcellation, where there are several")
    parser.option(
        "--derivatives",
        type=_path,
        metavar="DIR",
        help="fMRIPrep's output, or regional series (default: BIDS_DIR/derivatives/fmriprep)",
    )
    parser.option(
        "--analysis", metavar="NAME", help="put group results and report in OUT_DIR/analyses/NAME"
    )
    parser.option(
        "--drop-missing", action="store_true", help="allow removing results whose input is gone"
    )
    parser.option(
        "--bids-filter-file",
        type=_path,
        metavar="FILE",
        help='a JSON file that chooses runs, as fMRIPrep\'s does: {"bold": {"run": [1, 2]}}',
    )
    _add_shared(parser)
    _add_work_dir(parser)
    parser.option("--slurm", action="store_true", help="submit the work as Slurm jobs")
    parser.option("--dry-run", action="store_true", help="with --slurm, only print the scripts")
    parser.option("--wait", action="store_true", help="with --slurm, return when the jobs end")
    parser.option(
        "--skip-bids-validation",
        "--skip_bids_validator",
        "--skip-bids-validator",
        action="store_true",
        help="has no effect: pstop runs no validator, and always checks the files that it reads",
    )
    parser.option("--version", "-v", action=_Version, nargs=0, help="show the version and exit")
    return parser


def command_parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"pstop {name}", COMMANDS[name])
    parser.set_defaults(command=name)
    if name in ("demo", "policy"):
        parser.add_argument("out_dir", metavar="OUT_DIR", type=_path, help="the folder for results")
    if name == "demo":
        _add_work_dir(parser)
    if name == "simulate":
        _add_simulate(parser)
    if name == "power":
        _add_power(parser)
    for key, meaning in SETTING_OPTIONS[name].items():
        parser.option(
            f"--{key.replace('_', '-')}",
            *_ALIASES.get(key, []),
            default=argparse.SUPPRESS,
            help=f"{meaning} (the setting {name}.{key})",
            **_FORMS.get(key, {"metavar": "VALUE"}),
        )
    _add_shared(parser)
    return parser


def _add_simulate(parser: _Parser) -> None:
    parser.add_argument("bids_dir", metavar="BIDS_DIR", type=_path, help="the folder to create")
    parser.option(
        "--source",
        type=_path,
        metavar="DIR",
        help="a real dataset whose events and confounds the images are built on",
    )
    _add_task(parser)
    _add_labels(parser, "participant", "sub-")


def _add_power(parser: _Parser) -> None:
    parser.add_argument(
        "out_dir", metavar="OUT_DIR", type=_path, nargs="?", help="a folder for tables and figures"
    )
    parser.option(
        "--events",
        type=_path,
        metavar="PATH",
        help="a BIDS dataset or an events file, in place of the design in the settings",
    )
    _add_task(parser)
    parser.option(
        "--noise-from", type=_path, metavar="DIR", help="take the noise from a finished pstop run"
    )


def _add_shared(parser: _Parser) -> None:
    parser.option(
        "--config",
        action="append",
        default=[],
        metavar="NAME_OR_FILE",
        help="a preset (default, harle2015, harle2016) or a TOML file; repeatable, later wins",
    )
    parser.option(
        "--n-cpus", type=_count, metavar="N", help="cores to use (default: all that are allocated)"
    )
    parser.option(
        "--mem-gb",
        type=_amount,
        metavar="GB",
        help="memory to use (default: all that is allocated)",
    )
    for spelling, meaning in (
        ("--mem-mb", "the same, in megabytes"),
        ("--mem_mb", argparse.SUPPRESS),
    ):
        parser.add_argument(spelling, dest="mem_gb", type=_megabytes, metavar="MB", help=meaning)


def _add_labels(parser: _Parser, entity: str, prefix: str) -> None:
    parser.option(
        f"--{entity}-label",
        nargs="+",
        action="extend",
        default=[],
        metavar="LABEL",
        help=f"only these {entity}s, with or without {prefix}",
    )


def _add_task(parser: _Parser) -> None:
    parser.option("--task", help="the task's label, where there are several")


def _add_work_dir(parser: _Parser) -> None:
    parser.option(
        "--work-dir",
        "-w",
        type=_path,
        metavar="DIR",
        help="has no effect: pstop needs no work folder",
    )


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty; is a shell variable unset?")
    return Path(text).expanduser().resolve()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _megabytes(text: str) -> float:
    return _amount(text, "megabytes, such as 8000") / 1000


def _amount(text: str, unit: str = "gigabytes, such as 8") -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of {unit}")
    return amount
