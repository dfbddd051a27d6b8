"""What the harness's flags on a kernel that passed mean for a verdict."""

# The claim's own rules do not fault the kernel, but it was not shown to be right either.
NOT_CONFIRMING = {
    "proves-nothing": (
        "The workload proves nothing: a kernel that computed nothing would pass it too."
    ),
    "outside-tightened-tolerance": (
        "The kernel meets the claim's tolerance, but so would zeros or a constant, and it misses "
        "the tighter tolerance that excludes them."
    ),
    "inexact-integers": (
        "An integer or boolean output is not exact, though the claim's harness accepts it."
    ),
    "undetermined-output": (
        "An output differs where the reference leaves order, ties or signs open, so it could not "
        "be checked."
    ),
    "input-write-differs": (
        "The reference writes into an input, and the kernel does not leave the same values there."
    ),
    "fails-on-other-inputs": (
        "The kernel is right on the problem's usual inputs, but not on inputs of another sign, "
        "scale or offset."
    ),
    "ignores-parameters": (
        "The kernel ignores parameters that start as all ones or all zeros, such as a norm's "
        "weight, so it is right only while they keep those values."
    ),
    "partly-unwritten": (
        "The kernel leaves part of its output at zero where the answer is not, which only the "
        "tolerance's matched ratio allows."
    ),
    "frequent-near-misses": "The kernel narrowly misses the tolerance on some inputs.",
    "wrong-in-some-calls": (
        "In some calls, a few elements of an output are too far from the answer for rounding."
    ),
    "needs-earlier-tolerance": (
        "The kernel misses the tolerance of its harness's current revision, but not that of "
        "earlier ones, and the claim names no revision."
    ),
    "needs-zeroed-destinations": (
        "The kernel is right only if its destinations start as zeros, which the claim's harness "
        "does not promise."
    ),
}

# These are told beside any verdict, and change none.
REMARKS = {
    "precision-loss": "The kernel is less precise than its reference, though within tolerance.",
    "fixed-inputs": "The workload's inputs are the same in every call.",
    "blind-output": "One of the outputs would pass whatever it held.",
    "zeroed-destinations": "The kernel needs zeroed destinations, as SOL-ExecBench gives.",
    "usual-inputs-only": (
        "No input could be varied, so the kernel was checked on the usual distribution only."
    ),
}
