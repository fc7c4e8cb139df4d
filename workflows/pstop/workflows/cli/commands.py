"""What each command does. Each imports its own steps, so that none pays for another's."""

import gc
import os
from argparse import Namespace

from pstop.common.allocation import available_resources
from pstop.common.resources import Resources
from pstop.config.load import load_settings
from pstop.config.settings import Settings
from pstop.workflows.cli.arguments import LEVELS, SETTING_OPTIONS
from pstop.workflows.cli.overrides import with_overrides
from pstop.workflows.engine.console import progress_bar, say
from pstop.workflows.engine.folder import refuse_foreign_files
from pstop.workflows.engine.levels import run_level
from pstop.workflows.engine.plans import Request, read_study_state
from pstop.workflows.engine.threads import limit_threads


def run_command(arguments: Namespace) -> None:
    resources = available_resources(arguments.n_cpus, arguments.mem_gb)
    os.environ["MPLBACKEND"] = "agg"
    if arguments.command in LEVELS:
        limit_threads(1)  # each worker raises it to its share
        _analyse(arguments, resources)
    else:
        limit_threads(resources.n_cpus)
        gc.enable()
        commands = {"demo": _demo, "simulate": _simulate, "power": _power, "policy": _policy}
        commands[arguments.command](arguments, resources)


def _analyse(arguments: Namespace, resources: Resources) -> None:
    request = Request(
        level=arguments.command,
        bids_dir=arguments.bids_dir,
        out_dir=arguments.out_dir,
        config=tuple(arguments.config),
        derivatives=arguments.derivatives,
        participants=tuple(arguments.participant_label),
        sessions=tuple(arguments.session_label),
        task=arguments.task,
        space=arguments.space,
        atlas=arguments.atlas,
        bids_filter_file=arguments.bids_filter_file,
        work_dir=arguments.work_dir,
        analysis=arguments.analysis,
        drop_missing=arguments.drop_missing,
    )
    if request.level == "export":
        _export(request)
    elif arguments.slurm:
        from pstop.workflows.slurm.submit import Limits, submit_level

        limits = Limits(arguments.n_cpus, arguments.mem_gb)
        submit_level(request, limits, dry_run=arguments.dry_run, wait=arguments.wait)
    else:
        run_level(request, resources)


def _export(request: Request) -> None:
    from pstop.analyses.export.step import CAUTION, export_regressors

    gc.enable()
    state = read_study_state(request)
    refuse_foreign_files(state.study)
    with progress_bar("Exporting") as progress:
        folder = export_regressors(state.study, state.visits, progress)
    print(f"The regressors are in {folder}\n{CAUTION}")


def _demo(arguments: Namespace, resources: Resources) -> None:
    from pstop.analyses.simulation.demo import prepare_demo
    from pstop.study.provenance import require_own_folder

    load_settings(arguments.config)
    require_own_folder(arguments.out_dir)
    say("The demo's participants and images are simulated.")
    with progress_bar("Simulating") as progress:
        bids_dir, settings_file = prepare_demo(arguments.out_dir, resources, progress)
    config = (str(settings_file), *arguments.config)
    request = Request("all", bids_dir, arguments.out_dir, config, work_dir=arguments.work_dir)
    run_level(request, resources)


def _settings(arguments: Namespace) -> Settings:
    """The settings, with the options that stand for keys of the command's own table."""
    keys = vars(arguments).keys() & SETTING_OPTIONS[arguments.command].keys()
    given = {key: getattr(arguments, key) for key in keys}
    return with_overrides(load_settings(arguments.config), arguments.command, given)


def _simulate(arguments: Namespace, resources: Resources) -> None:
    settings = _settings(arguments)
    from pstop.analyses.simulation.step import simulate_study

    with progress_bar("Simulating") as progress:
        simulate_study(
            arguments.bids_dir,
            settings,
            resources,
            progress,
            source=arguments.source,
            task=arguments.task,
            participants=tuple(arguments.participant_label),
        )
    print(f"The simulated study is in {arguments.bids_dir}")


def _power(arguments: Namespace, resources: Resources) -> None:
    settings = _settings(arguments)
    from pstop.analyses.power.step import run_power

    with progress_bar("Power") as progress:
        text = run_power(
            settings,
            resources,
            out_dir=arguments.out_dir,
            events=arguments.events,
            task=arguments.task,
            noise_from=arguments.noise_from,
            progress=progress,
        )
    print(text)


def _policy(arguments: Namespace, resources: Resources) -> None:
    settings = _settings(arguments)
    from pstop.analyses.policy.step import write_policy_results

    with progress_bar("Simulating") as progress:
        verdicts = write_policy_results(arguments.out_dir, settings, resources, progress)
    print(verdicts)
    print(f"The tables and figures are in {arguments.out_dir}")
