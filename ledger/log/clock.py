"""Keeps a wrong clock out of the log, whose time can never run backwards."""

import time
from bisect import bisect_right
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from ledger.atomic import atomic_write
from ledger.encoding.times import format_instant, parse_instant
from ledger.errors import Unavailable

MAX_JUMP = timedelta(days=30)

_RESOLUTION = timedelta(minutes=1)
_LONGEST_QUOTA = timedelta(days=1)


class _Saved(msgspec.Struct):
    confirmed: str = ""  # when the operator last said that the clock was right
    # While the log's time is ahead of the clock: an index, and the clock's time at its writing.
    real_times: list[tuple[int, str]] = []


class ClockGuard:
    """Its file lies beside the latest checkpoint, and is written only under the log's lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_good: tuple[datetime, float] | None = None

    def is_jump(self, now: datetime, last_event: datetime) -> bool:
        """A process that ran throughout an idle time knows that it passed, and asks nobody."""
        known = last_event
        if self._last_good:
            then, started = self._last_good
            known = max(known, then + timedelta(seconds=time.monotonic() - started))
        return now - known > MAX_JUMP and format_instant(now - MAX_JUMP) > self._load().confirmed

    def require_plausible(self, now: datetime, last_event: str) -> None:
        if self.is_jump(now, last := parse_instant(last_event)):
            raise Unavailable(
                f"The clock says {format_instant(now)}, which is {(now - last).days:,} days after "
                "the last event. Nothing is written, since the log's time can never go back. Set "
                "the clock or, if the ledger was merely idle, run `kledger confirm-clock`.",
                code="clock-jump",
            )
        self._last_good = now, time.monotonic()

    def confirm(self, now: datetime) -> None:
        self._save(_Saved(format_instant(now), self._load().real_times))

    def note_write(self, index: int, now: datetime, stamped: str) -> None:
        if stamped <= format_instant(now + _RESOLUTION):
            return
        saved = self._load()
        if saved.real_times and saved.real_times[-1][1] > format_instant(now - _RESOLUTION):
            return
        oldest = format_instant(now - _LONGEST_QUOTA)
        recent = [pair for pair in saved.real_times if pair[1] >= oldest and pair[0] < index]
        with suppress(OSError):  # quotas then refill early, which beats refusing the write
            self._save(_Saved(saved.confirmed, [*recent, (index, format_instant(now))]))

    def real_times(self, stamps: list[tuple[int, str]], now: datetime) -> list[str]:
        """When these events were written. For one stamped ahead and long ago, the text is empty."""
        ahead = format_instant(now + _RESOLUTION)
        if all(stamp <= ahead for _, stamp in stamps):
            return [stamp for _, stamp in stamps]
        known = [(-1, ""), *self._load().real_times]
        return [
            stamp if stamp <= ahead else known[bisect_right(known, (index, "~")) - 1][1]
            for index, stamp in stamps
        ]

    def _load(self) -> _Saved:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Saved)
        except (FileNotFoundError, msgspec.DecodeError):
            return _Saved()

    def _save(self, saved: _Saved) -> None:
        with atomic_write(self._path) as file:
            file.write(msgspec.json.encode(saved))
