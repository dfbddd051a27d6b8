"""Why a kit was not measured. None of these is held against the kernel: that is a case's status."""

from typing import ClassVar


class HarnessError(Exception):
    """`code` is stable, for programs. The message names the cause."""

    default_code: ClassVar[str] = "harness-error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.default_code


class MalformedKit(HarnessError):
    """No host could run this kit."""

    default_code = "malformed-kit"


class Unsupported(HarnessError):
    """This host lacks something that the kit needs; another may have it.

    Codes: `missing-device`, `missing-language`, `missing-dependency`, `case-too-large`.
    """

    default_code = "missing-dependency"


class NoSandbox(Unsupported):
    default_code = "no-sandbox"


class InfrastructureFailed(HarnessError):
    """The host or the harness failed. Trying again may work."""

    default_code = "infrastructure-failed"


class Cancelled(HarnessError):
    default_code = "cancelled"
