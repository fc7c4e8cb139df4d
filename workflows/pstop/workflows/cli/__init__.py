"""The `pstop` command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from pstop.workflows.cli.arguments import parse

BAD_INPUT, FAILED = 2, 1


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, the process is the command's."""
    if argv is not None:
        return _run(argv)
    # Imports make many objects and little garbage, so collecting it only costs time. Whatever
    # computes turns the collector on again.
    gc.disable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _run(sys.argv[1:])
    gc.freeze()
    return status


def _run(argv: Sequence[str]) -> int:
    arguments = parse(argv)
    from pstop.errors import InputError
    from pstop.workflows.engine.failures import RunFailed, explain

    try:
        from pstop.workflows.cli.commands import run_command

        run_command(arguments)
    except InputError as error:
        return _stop(str(error), BAD_INPUT)
    except RunFailed as error:
        return _stop(str(error), BAD_INPUT if error.bad_input else FAILED)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (OSError, MemoryError) as error:
        return _stop(explain(error), FAILED)
    except KeyboardInterrupt:
        return _stop("Interrupted. Run the same command again to resume.", FAILED)
    return 0


def _stop(message: str, status: int) -> int:
    print(f"pstop: {message}", file=sys.stderr)
    return status
