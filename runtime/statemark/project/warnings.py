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
    "dropped-fence",
    "idle-value",
    "constant-rule",
    "hidden-failure",
    "value-as-code",
    "script-folder",
    "text-as-condition",
    "line-end",
    "older-value",
    "accidental-heading",
    "unknown-interpreter",
    "unlinked-arrow",
)

# Errors that an author may really mean. `allow` lifts them.
ALLOWABLE_ERRORS: tuple[str, ...] = ()

ALLOWABLE = (*WARNINGS, *ALLOWABLE_ERRORS)
