"""Runs the API and a worker as one service."""

import signal

import click

from kledger import console, target
from kledger.commands import command
from kledger.listening import address_of, listen
from kledger.processes import Children
from ledger.settings import Settings

_LINGER_SECONDS = 12


@command("kledger serve --port 8000")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@click.option("--processes", type=click.IntRange(1, 64), default=1, help="API processes.")
@click.option("--init", "create", is_flag=True, help="Create the ledger if there is none.")
@click.option("--examples", is_flag=True, help="Put a few made-up runs into a ledger so created.")
def serve(host: str, port: int, processes: int, create: bool, examples: bool) -> None:
    """Serve the API and pages, with a worker, until stopped."""
    target.require_local("serve")
    if create:
        _create_if_absent(examples)
    with target.local_ledger("serve") as ledger:
        ledger.require_log_key()
        target.catch_up(ledger)
    # The children of a `serve` that was killed hold its port for a moment longer.
    patience = _LINGER_SECONDS if ledger.home.served_url.exists() else 0
    with listen(host, port, patience) as listener, Children() as children:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        url = address_of(listener, host)
        descriptor = listener.fileno()
        children.start("API", ["api.server", f"fd://{descriptor}", str(processes)], [descriptor])
        children.start("worker", ["workers"])
        ledger.home.served_url.write_text(url)
        try:
            console.result({"url": url}, [f"Serving at {url}. Press Ctrl-C to stop."])
            children.supervise()
        except KeyboardInterrupt:
            console.say("Stopping.")
        finally:
            ledger.home.served_url.unlink(missing_ok=True)


def _create_if_absent(examples: bool) -> None:
    from ledger.examples import example_files
    from ledger.stored.commands.creation import create_ledger
    from ledger.stored.service import Ledger

    with Ledger(Settings.from_environment()) as ledger:
        if ledger.revision() is not None:
            return
        create_ledger(ledger, None)
    console.say(f"Created a ledger in {ledger.database}.")
    if examples:
        with target.connect(target.signer(None)) as client:
            client.ingest(*example_files())
