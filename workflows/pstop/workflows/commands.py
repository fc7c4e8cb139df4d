"""What each command does. Each imports its own steps, so that none pays for another's."""

import gc
import os
from argparse import Namespace

from pstop.config.load import load_settings
from pstop.config.resources import Resources
from pstop.workflows.allocation import allocation, limit_threads
from pstop.workflows.arguments import LEVELS
from pstop.workflows.console import progress_bar, say
from pstop.workflows.levels import run_level
from pstop.workflows.plans import Request


def run_command(arguments: Namespace) -> None:
    resources = allocation(arguments.n_cpus, arguments.mem_gb)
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
        work_dir=arguments.work_dir,
    )
    if arguments.slurm:
        from pstop.workflows.slurm import submit_level

        submit_level(
            request,
            arguments.n_cpus,
            arguments.mem_gb,
            dry_run=arguments.dry_run,
            wait=arguments.wait,
        )
    else:
        run_level(request, resources)


def _demo(arguments: Namespace, resources: Resources) -> None:
    from pstop.io.provenance import require_own_folder
    from pstop.steps.demo import prepare_demo

    load_settings(arguments.config)
    require_own_folder(arguments.out_dir)
    say("The demo's participants and images are simulated.")
    with progress_bar("Simulating") as progress:
        bids_dir, settings_file = prepare_demo(arguments.out_dir, resources, progress)
    config = (str(settings_file), *arguments.config)
    request = Request("all", bids_dir, arguments.out_dir, config, work_dir=arguments.work_dir)
    run_level(request, resources)


def _simulate(arguments: Namespace, resources: Resources) -> None:
    settings = load_settings(arguments.config)
    from pstop.steps.simulate import simulate_study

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
    settings = load_settings(arguments.config)
    from pstop.steps.power import run_power

    text = run_power(
        settings,
        resources,
        out_dir=arguments.out_dir,
        events=arguments.events,
        task=arguments.task,
        noise_from=arguments.noise_from,
    )
    print(text)


def _policy(arguments: Namespace, resources: Resources) -> None:
    settings = load_settings(arguments.config)
    from pstop.steps.policy import write_policy_results

    with progress_bar("Simulating") as progress:
        write_policy_results(arguments.out_dir, settings, resources, progress)
    print(f"The tables and figures are in {arguments.out_dir}")
