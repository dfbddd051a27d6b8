"""Child processes that end with the test run, even one that is killed."""

import ctypes
import signal
import subprocess
import sys
from functools import partial

_PR_SET_PDEATHSIG = 1


def spawn(command, *, orphan_signal=signal.SIGTERM, **options):
    """As `subprocess.Popen`. On Linux it gets `orphan_signal` when the calling thread ends."""
    if sys.platform == "linux":
        options["preexec_fn"] = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, orphan_signal)
    return subprocess.Popen(command, **options)
