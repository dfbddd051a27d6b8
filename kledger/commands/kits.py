"""Commands about a run's kit."""

from pathlib import Path

import click

from kledger import console, target
from kledger.commands import command, key_option, print_receipt, reason_option
from ledger.errors import Refused

_WHICH = click.option("--kit", "digest", help="The kit's digest, if the run has several.")


@click.group(epilog="\b\nExample:\n  kledger kit get 525107ec review/")
def kit() -> None:
    """Attach, read, approve or reject the kit that a rerun executes."""


@command("kledger kit attach 525107ec my-kit/", group=kit)
@click.argument("run")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@key_option
def attach(run: str, paths: tuple[str, ...], key: Path | None) -> None:
    """Give a run the kit that agrees with its digests. A maintainer's own is approved too."""
    with target.connect(target.signer(key)) as client:
        receipt = client.attach_kit(run, *paths)
    print_receipt(receipt, f"Attached kit {receipt['kit'][7:19]}.")


@command("kledger kit get 525107ec review/", group=kit)
@click.argument("run")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@_WHICH
def get(run: str, folder: Path, digest: str | None) -> None:
    """Write a run's kit into a new folder, to review or to measure."""
    from ledger.pure.kits import kit_files

    if folder.exists() and any(folder.iterdir()):
        raise Refused(f"{folder} is not empty.")
    with target.connect() as client:
        chosen = client.kit_of(run, digest)
        files = kit_files(chosen.digest, client.blob)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    done = f"Wrote kit {chosen.digest[7:19]} into {folder}."
    console.result({"kit": chosen.digest, "files": sorted(files)}, [done])


@command("kledger kit approve 525107ec", group=kit)
@click.argument("run")
@_WHICH
@key_option
def approve(run: str, digest: str | None, key: Path | None) -> None:
    """Vouch, as a maintainer, that the kit's reference and tolerances define the operation."""
    with target.connect(target.signer(key)) as client:
        receipt = client.approve_kit(run, digest)
    print_receipt(receipt, f"Approved kit {receipt['kit'][7:19]}.")


@command('kledger kit reject 525107ec --reason "Its reference returns its input."', group=kit)
@click.argument("run")
@_WHICH
@reason_option
@key_option
def reject(run: str, digest: str | None, reason: str, key: Path | None) -> None:
    """Reject a kit for good. Its reruns stop counting, for the claim and against it."""
    with target.connect(target.signer(key)) as client:
        receipt = client.reject_kit(run, reason, digest)
    print_receipt(receipt, f"Rejected kit {receipt['kit'][7:19]}.")
