"""Fewer calls in each job, for tests whose kernels sleep and so need no long sampling."""

from functools import partial

from workers.harness import Limits, job


def install(setattr=setattr):
    from workers.harness.judge import wall_clock

    setattr(wall_clock, "REQUIRED_CALLS", 10)
    # Enough for the runner's known kernel, which is quick, to repeat its time.
    setattr(job, "Limits", partial(Limits, sampling_seconds=0.25))
