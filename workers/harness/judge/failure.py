"""How a case ends early."""

from workers.harness.report import Reason, Status

_LONGEST_MESSAGE = 1200


class CaseFailed(Exception):
    def __init__(self, status: Status, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = Reason(code, " ".join(printable(message[:_LONGEST_MESSAGE]).split()))


def printable(text: str) -> str:
    """Kit code's words reach terminals and pages."""
    return "".join(
        c if c.isprintable() or c in "\n\t" else "\N{REPLACEMENT CHARACTER}" for c in text
    )
