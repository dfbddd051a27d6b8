"""Cuts a profile of many calls into the span of each."""

from collections.abc import Iterable
from typing import NamedTuple

# After its opening marker, a call's stream runs a spin and the L2 flush.
PRELUDE_ACTIVITIES = 2


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    stream: int
    name: str


def call_spans(activities: Iterable[Activity]) -> tuple[list[int], list[str]]:
    """Each call's time from its first activity to the end of its last, on any stream, and names.

    Each call lies between an opening and a closing marker. The profile also starts with the one
    and ends with the other, which is how they are known. A call that lost a marker is left out.
    """
    ordered = sorted(activities)
    spans: list[int] = []
    names: set[str] = set()
    since_opening: list[Activity] | None = None
    for activity in ordered:
        if activity.name == ordered[0].name:
            since_opening = []
        elif since_opening is not None and activity.name == ordered[-1].name:
            prelude = [each for each in since_opening if each.stream == activity.stream]
            if len(prelude) >= PRELUDE_ACTIVITIES:
                work = [each for each in since_opening if each not in prelude[:PRELUDE_ACTIVITIES]]
                spans.append(max(each.end_ns for each in work) - work[0].start_ns if work else 0)
                names |= {each.name for each in work}
            since_opening = None
        elif since_opening is not None:
            since_opening.append(activity)
    return spans, sorted(names)
