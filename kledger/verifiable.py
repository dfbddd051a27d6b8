"""What `verify` was given: a bundle, another file, or a reference to something in a ledger."""

import os
import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ledger.errors import Refused
from ledger.pure.bundles import looks_like_bundle
from ledger.pure.bundles.subjects import Json
from ledger.pure.verifying.proofs import Prover, verify_reference
from ledger.pure.verifying.report import Demands

if TYPE_CHECKING:
    from ledger.pure.sources import InputFile

_PATH_LIKE = r"(?i)[~/]|\.\.?/|(?!https?://).*\.(jsonl?|txt|html?|ya?ml|md|zst|gz|bundle)\Z"


class Verifiable(NamedTuple):
    reference: str = ""
    file: "InputFile | None" = None
    bundle: bytes | None = None

    @classmethod
    def of(
        cls, given: str | os.PathLike[str] | bytes, stdin: BinaryIO | None = None
    ) -> "Verifiable":
        """A text that names a file is that file. "-" is `stdin`."""
        if isinstance(given, bytes):
            from ledger.pure.sources import InputFile

            bundle = looks_like_bundle(BytesIO(given))
            return cls(file=InputFile.from_bytes("input", given), bundle=bundle)
        path = os.fspath(given)
        if isinstance(given, str) and given != "-" and not os.path.lexists(path):
            if re.match(_PATH_LIKE, given):
                raise Refused(f"There is no file {given}.")
            return cls(reference=given)
        if Path(path).is_dir():
            raise Refused(f"{path} is a folder. Name one file, a digest or a run.")
        # The readers take long to import, and a bundle needs none of them.
        if os.access(path, os.R_OK) and Path(path).is_file():
            with Path(path).open("rb") as stream:
                if bundle := looks_like_bundle(stream):
                    return cls(bundle=bundle)
        from ledger.pure.sources import collect

        (file,) = collect([path], stdin)
        with file.open() as stream:
            return cls(file=file, bundle=looks_like_bundle(stream))

    def verify(self, prover: Prover, demands: Demands, progress: Callable[[int], None]) -> Json:
        if self.file is None:
            return verify_reference(self.reference, prover, demands)
        from ledger.pure.verifying.files import verify_file

        return verify_file(self.file, prover, demands, progress=progress)
