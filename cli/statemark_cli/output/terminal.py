"""Writing to the standard streams, with nothing in it that a terminal would act on."""

import json
import re
import sys
from contextlib import suppress


def visible(text: str) -> str:
    """The text with what a terminal would act on spelt out, so that a wrong word looks wrong."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f]",
        lambda control: repr(control[0])[1:-1],
        text.replace("\r\n", "\n"),
    )


def tell(line: str) -> None:
    with suppress(OSError):  # a remark that can't be written must not stop the run
        print(visible(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    text = json.dumps(document, ensure_ascii=False)
    # JSON lets these controls stand as they are, but a terminal acts on them.
    print(re.sub(r"[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))
