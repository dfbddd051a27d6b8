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


def call_spans(activities: Iterable[Activity], calls: int) -> tuple[list[int], list[str]]:
    """Each call's time from its first activity to the end of its last, on any stream, and names.

    The profile starts with spare markers, and then has one before and one after each call.
    Returns no spans where the profiler lost so much that the calls cannot be told apart.
    """
    ordered = sorted(activities)
    if not ordered:
        return [], []
    marker = ordered[0]
    marks = [
        index
        for index, activity in enumerate(ordered)
        if (activity.name, activity.stream) == (marker.name, marker.stream)
    ][-2 * calls :]
    if len(marks) < 2 * calls:
        return [], []

    spans, names = [], set()
    for opening, closing in zip(marks[::2], marks[1::2], strict=True):
        between = ordered[opening + 1 : closing]
        prelude = [each for each in between if each.stream == marker.stream][:PRELUDE_ACTIVITIES]
        if len(prelude) < PRELUDE_ACTIVITIES:
            return [], []
        work = [each for each in between if each not in prelude]
        spans.append(max(each.end_ns for each in work) - work[0].start_ns if work else 0)
        names |= {each.name for each in work}
    return spans, sorted(names)
