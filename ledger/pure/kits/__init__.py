"""The kit format of SOL-ExecBench and FlashInfer-Bench, and its mapping to manifests."""

from ledger.pure.kits.document import kit_files, kit_parts
from ledger.pure.kits.records import Trace, parse_record
from ledger.pure.kits.traces import TraceRun, run_from_trace, timer_of

__all__ = [
    "Trace",
    "TraceRun",
    "kit_files",
    "kit_parts",
    "parse_record",
    "run_from_trace",
    "timer_of",
]
