"""Public keys as people give them: in full, or by the name of a file."""

from pathlib import Path
from typing import TypeVar

from keys.notes import NamedKey
from ledger.errors import Refused

K = TypeVar("K", bound=NamedKey)


def verifier_key(kind: type[K], given: K | str) -> K:
    if not isinstance(given, str):
        return given
    try:
        is_file = given.count("+") < 2 or (len(given) < 255 and Path(given).is_file())
        return kind.parse(Path(given).read_text() if is_file else given)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Refused(
            f"Give a key as NAME+ID+KEY, or the file that holds it ({cause}).", code="bad-key"
        ) from None
