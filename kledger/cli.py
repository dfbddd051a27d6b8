"""The `kledger` command: its table of subcommands, and how errors become exit statuses."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from kledger import console
from ledger.errors import CheckFailed, LedgerError, NotFound, Refused, Unavailable

# Each is the function of that name in a module of `kledger.commands`, imported only when used.
COMMANDS = {
    "init": "home",
    "rebuild": "home",
    "migrate": "home",
    "backup": "backups",
    "restore": "backups",
    "abandon": "backups",
    "serve": "serve",
    "ingest": "ingest",
    "digest": "ingest",
    "show": "runs",
    "audit": "runs",
    "runs": "browse",
    "cohort": "browse",
    "records": "browse",
    "findings": "browse",
    "export": "browse",
    "info": "log",
    "events": "log",
    "verify": "verify",
    "bundle": "verify",
    "forget": "verify",
    "check": "check",
    "mirror": "mirror",
    "witness": "witness",
    "attest": "notes",
    "report": "notes",
    "withdraw": "notes",
    "hide": "notes",
    "retract": "corrections",
    "reinstate": "corrections",
    "supersede": "corrections",
    "dispute": "corrections",
    "erase": "corrections",
    "key": "keys",
    "submit": "keys",
    "measure": "measure",
    "rerun": "reruns",
    "reruns": "reruns",
    "cancel": "reruns",
    "runners": "reruns",
    "budget": "reruns",
    "kit": "kits",
    "runner": "runner",
}

_EXIT_STATUS = ((CheckFailed, 1), (NotFound, 1), (Refused, 2), (LedgerError, 3))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"kledger.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which here means that a check failed
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kernel-ledger")
@console.json_option
def kledger() -> None:
    """A provenance ledger for GPU-kernel benchmark runs.

    Commands act on the ledger in KLEDGER_HOME (by default .kledger), or on the one at KLEDGER_URL.

    Exit status: 0 fine; 1 a check failed, or it is not in the ledger; 2 wrong usage or refused
    input; 3 could not check.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Long commands make millions of objects and few cycles, so frequent collection is wasted.
    gc.set_threshold(100_000, 20, 100)
    status = run(sys.argv[1:] if arguments is None else arguments)
    gc.freeze()  # spares the last collection, a tenth of a short command's time
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    console.begin(as_json="--json" in arguments)
    try:
        return int(kledger.main(list(arguments), "kledger", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        console.error_as_json(Refused(error.format_message(), code="usage"))
        return 2
    except click.Abort:
        return 130
    except Exception as error:
        failure = _explained(error)
        console.say(f"Error: {failure}")
        console.error_as_json(failure)
        return next(status for kind, status in _EXIT_STATUS if isinstance(failure, kind))


def _explained(error: Exception) -> LedgerError:
    """Python would exit with 1, which here means that a check failed."""
    if isinstance(error, LedgerError):
        return error
    if isinstance(error, OSError):
        return Unavailable(f"{error.filename or 'System error'}: {error.strerror or error}")
    import traceback

    traceback.print_exception(error)
    return Unavailable(f"An unexpected {type(error).__name__} stopped the command.", code="bug")
