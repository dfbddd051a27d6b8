"""Geometry for the plots. Horizontal places are percentages, so that text keeps its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import log

from api.pages.formats import quantity
from ledger.stored.queries.paging import Json

_LOGARITHMIC_FROM = 20  # the ratio of the largest value to the smallest


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto places from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @property
    def logarithmic(self) -> bool:
        return self.low > 0 and self.high / self.low >= _LOGARITHMIC_FROM

    def place(self, value: float) -> float:
        low, high, value = (
            log(x) if self.logarithmic else x / 2  # halved, so that differences cannot overflow
            for x in (self.low, self.high, min(max(value, self.low), self.high))
        )
        share = (value - low) / (high - low) if high > low else 0.5
        return round(self.start + share * (self.end - self.start), 2)

    def ticks(self, count: int) -> list[float]:
        if self.low == self.high:
            return [self.low]
        shares = (step / (count - 1) for step in range(count))
        if self.logarithmic:
            return [self.low ** (1 - share) * self.high**share for share in shares]
        return [self.low * (1 - share) + self.high * share for share in shares]


def record_plot(records: Sequence[Json]) -> Json | None:
    """A cohort's best result over time, from its records, oldest first."""
    if not records:
        return None
    times = [_seconds(record["at"]) for record in records]
    values = [record["primary"]["value"] for record in records]
    across, down = Scale(times[0], times[-1], 2, 96), Scale(min(values), max(values), 170, 24)
    unit = records[0]["primary"]
    return {
        "points": [
            {"x": across.place(time), "y": down.place(value), "record": record}
            for time, value, record in zip(times, values, records, strict=True)
        ],
        "ticks": [
            (down.place(value), quantity(unit | {"value": float(f"{value:.6g}")}))
            for value in down.ticks(4)
        ],
        "logarithmic": down.logarithmic,
    }


def _seconds(instant: str) -> float:
    # A manifest may name the year 0, which Python's dates lack.
    return datetime.fromisoformat(max(instant, "0001-01-01T00:00:00Z")).timestamp()
