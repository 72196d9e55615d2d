"""The codes of the compiler's diagnostics that `allow` can name."""

WARNINGS = (
    "unreachable-step",
    "no-exit",
    "unbounded-loop",
    "unset-value",
    "stale-output",
    "start-mismatch",
    "goto-in-note",
    "summary-as-data",
    "late-detection",
    "idle-value",
    "constant-rule",
    "hidden-failure",
    "value-as-code",
    "script-folder",
    "text-as-condition",
    "line-end",
    "older-value",
    "unknown-interpreter",
)

# Errors that an author may really mean. `allow` lifts them.
ALLOWABLE_ERRORS: tuple[str, ...] = (
    "dropped-fence",
    "unlinked-arrow",
    "accidental-heading",
)

ALLOWABLE = (*WARNINGS, *ALLOWABLE_ERRORS)
