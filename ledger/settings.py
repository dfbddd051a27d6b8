"""Settings, read from KLEDGER_* variables and validated before anything starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ledger.errors import Problem, Refused

_ANY_TEXT = (
    *("home", "database_url", "log_key", "checkpoint_file"),
    *("passphrase_file", "database_password_file", "broker_password_file", "sandbox_packages"),
)
_PATTERNS = {
    "url": ("https?://", "must start with http:// or https://"),
    "broker_url": (
        r"(rediss?|redis\+socket|sentinel|amqps?)://",
        "must start with redis://, rediss://, redis+socket://, sentinel://, amqp:// or amqps://",
    ),
    "log_level": ("(?i)(debug|info|warning|error)$", "must be debug, info, warning or error"),
    "path_prefix": (r"(?a)(/[\w~-][\w.~-]*)*/?$", "must be a plain path, such as /ledger"),
}
_RANGES = {
    **dict.fromkeys(("max_requests", "max_proofs"), (1, 1000)),
    **dict.fromkeys(("rerun_attempts", "lease_seconds", "witness_seconds"), (1, 10**6)),
    "runner_silence_seconds": (3, 10**6),
}
_OUT_OF_RANGE = "must be from {min:,} to {max:,}"


@dataclass(frozen=True, repr=False)  # no repr, since URLs may hold passwords
class Settings:
    """Each field is set by the variable KLEDGER_ and its name in capitals."""

    home: Path = Path(".kledger")
    database_url: str = ""
    broker_url: str = ""
    url: str = ""
    log_key: str = ""  # path of the log key, where it is not in the home
    checkpoint_file: str = ""  # where the latest checkpoint is kept, if not beside the log key
    passphrase_file: str = ""
    database_password_file: str = ""
    broker_password_file: str = ""
    sandbox_packages: str = ""  # the harness reads this one itself
    log_level: str = "info"
    max_requests: int = 128  # reads, and as many writes, that one API process has in hand
    max_proofs: int = 4  # that one API process makes or checks at once
    proxies: int = 0  # how many reverse proxies' X-Forwarded-* headers to believe
    path_prefix: str = ""
    witnesses: str = ""  # pairs of an address and a verifier key
    witness_seconds: int = 1  # the shortest pause between two requests to a witness
    open_registration: bool = True
    registrations_per_hour: int = 60
    registrations_per_address: int = 0  # an hour; 0 is a sixth of the above, and at least 10
    attestations_per_day: int = 20
    reruns_per_day: int = 20  # that one key may ask for
    open_reruns_per_run: int = 25  # that one key may have waiting
    public_leases_per_run: int = 1  # that keys without a role can cause, ever
    submissions_per_day: int = 10  # by one key
    submission_bytes_per_day: int = 32 << 20
    max_submission_bytes: int = 8 << 20
    rerun_attempts: int = 3
    lease_seconds: int = 7200  # the longest that one attempt may take
    runner_silence_seconds: int = 20  # after which a runner loses its lease
    max_upload_bytes: int = 1 << 30

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        texts = {f.name: environment.get(_variable(f.name), "").strip() for f in fields(cls)}
        given: dict[str, Any] = {name: text for name, text in texts.items() if text}
        if "home" in given:
            given["home"] = Path(given["home"]).expanduser()
        if checked := {name: value for name, value in given.items() if name not in _ANY_TEXT}:
            given |= _validated(checked)
        return cls(**given)


def _variable(name: str) -> str:
    return f"KLEDGER_{name.upper()}"


def _validated(texts: dict[str, str]) -> dict[str, Any]:
    # marshmallow is slow to import, and most commands run with none of these set.
    from marshmallow import Schema, ValidationError, validate
    from marshmallow.fields import Boolean, Field, Integer, String

    def witnesses(text: str) -> None:
        from ledger.tlog.witness_protocol import parse_witnesses

        try:
            parse_witnesses(text)
        except ValueError as error:
            raise ValidationError(str(error)) from None

    def field(name: str) -> Field[Any]:
        default = getattr(Settings, name)
        if isinstance(default, bool):
            return Boolean(error_messages={"invalid": "must be true or false"})
        if isinstance(default, int):
            bounds = validate.Range(*_RANGES.get(name, (0, 10**15)), error=_OUT_OF_RANGE)
            return Integer(validate=bounds, error_messages={"invalid": "must be a whole number"})
        if name == "witnesses":
            return String(validate=witnesses)
        return String(validate=validate.Regexp(_PATTERNS[name][0], error=_PATTERNS[name][1]))

    try:
        flags = {n: t.lower() for n, t in texts.items() if isinstance(getattr(Settings, n), bool)}
        schema = Schema.from_dict({name: field(name) for name in texts})
        values: dict[str, Any] = schema().load(texts | flags)
    except ValidationError as error:
        problems = [Problem(_variable(n), said[0]) for n, said in error.messages_dict.items()]
        raise Refused(
            "The settings are not valid.", code="bad-settings", problems=problems
        ) from None
    return values
