"""Settings, read from KLEDGER_* variables and validated before anything starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ledger.errors import Problem, Refused

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True, repr=False)  # no repr, since URLs may hold passwords
class Settings:
    """Each field is set by the variable KLEDGER_ and its name in capitals."""

    home: Path = Path(".kledger")
    database_url: str = ""
    broker_url: str = ""
    url: str = ""
    log_key: str = ""  # path of the log key, where it is not in the home
    passphrase_file: str = ""
    open_registration: bool = True
    registrations_per_hour: int = 60
    attestations_per_day: int = 20
    max_upload_bytes: int = 1 << 30

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        values: dict[str, Any] = {}
        problems = []
        for field in fields(cls):
            variable = f"KLEDGER_{field.name.upper()}"
            if text := environment.get(variable, "").strip():
                try:
                    values[field.name] = _convert(text, field.default)
                except ValueError as error:
                    problems.append(Problem(variable, str(error)))
        if values.get("url") and not values["url"].startswith(("http://", "https://")):
            problems.append(Problem("KLEDGER_URL", "must start with http:// or https://"))
        if problems:
            raise Refused("The settings are not valid.", code="bad-settings", problems=problems)
        return cls(**values)


def _convert(text: str, default: object) -> object:
    if isinstance(default, bool):
        if text.lower() not in _FLAGS:
            raise ValueError("must be true or false")
        return _FLAGS[text.lower()]
    if isinstance(default, int):
        if not (text.isascii() and text.isdigit() and len(text) < 16):
            raise ValueError("must be a whole number, 0 or more")
        return int(text)
    return Path(text).expanduser() if isinstance(default, Path) else text
