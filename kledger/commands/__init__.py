"""The subcommands, and the options that several share. `kledger.cli` lists them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from keys.notes import NoteKey
from kledger import console

FILE = click.Path(dir_okay=False, path_type=Path)

key_option = click.option(
    "--key",
    type=FILE,
    envvar="KLEDGER_KEY",
    help="The key to sign with; a .pub file signs through ssh-agent. [default: the operator key]",
)
reason_option = click.option("--reason", required=True, help="Why. It is published.")


def _root_key(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> NoteKey | None:
    if text is None:
        return None
    try:
        is_file = text.count("+") < 2 or (len(text) < 255 and Path(text).is_file())
        return NoteKey.parse(Path(text).read_text() if is_file else text)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise click.BadParameter(f"give a key as NAME+ID+KEY, or its file ({cause})") from None


trust_option = click.option(
    "--trust",
    metavar="ROOTKEY",
    envvar="KLEDGER_TRUST",
    callback=_root_key,
    help="The root key to trust, as `kledger info` prints it, or a file that holds it.",
)


def command(
    *examples: str, name: str | None = None, group: click.Group | None = None
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command with `--json`, and examples in its help. It may return an exit status."""

    def declare(function: Callable[..., Any]) -> click.Command:
        epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
        spelled = name or function.__name__.replace("_", "-")
        declared = click.command(spelled, epilog=epilog)(console.json_option(function))
        if group:
            group.add_command(declared)
        return declared

    return declare


def print_receipt(receipt: dict[str, Any], done: str) -> None:
    console.result(receipt, [f"{done} Event {receipt['index']}; its receipt is verified."])
