"""The codes of the compiler's diagnostics that `allow` can name."""

WARNINGS = (
    "unreachable-step",
    "no-exit",
    "unbounded-loop",
    "stale-output",
    "start-mismatch",
    "summary-as-data",
    "late-detection",
    "unknown-allow",
)

# Errors that an author may really mean. `allow` lifts them.
ALLOWABLE_ERRORS: tuple[str, ...] = (
    "script-syntax",
    "hidden-failure",
    "value-as-code",
    "not-a-variable",
    "script-folder",
    "idle-value",
    "unknown-interpreter",
    "unset-value",
    "text-as-condition",
    "constant-rule",
    "misaligned-lists",
    "dropped-fence",
    "unlinked-arrow",
    "goto-in-note",
    "accidental-heading",
)

ALLOWABLE = (*WARNINGS, *ALLOWABLE_ERRORS)
