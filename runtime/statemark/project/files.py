"""Reading the project's text files, however an editor saved them."""

import codecs
import os
import re
from pathlib import Path

from ..errors import Refused

MAX_FILE_SIZE = 10 * 1024 * 1024


class Unreadable(Refused):
    def __init__(self, code: str, message: str, line: int = 1) -> None:
        super().__init__(code, message)
        self.line = line


def url_scheme(text: str) -> str | None:
    """Also of a URL that `Path` has taken a slash from. One letter is a Windows drive."""
    found = re.match(r"\s*([A-Za-z][\w+.:-]+):[/\\]", text)
    return found[1] if found else None


def is_inside(root: Path, path: Path) -> bool:
    """Whether the path stays in the project once its symbolic links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def read_bytes(root: Path, name: str) -> bytes:
    """The file's bytes, up to one past the limit."""
    path = root / name
    if "\0" in name or not is_inside(root, path):
        raise Unreadable("outside", f"`{name}` leads outside the project.")
    if path.exists() and not path.is_file():
        raise Unreadable("not-a-file", f"`{name}` is not a regular file.")
    with path.open("rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_SIZE) + 1)


def read_text(root: Path, name: str) -> str:
    return decode(read_bytes(root, name))


def text_from(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with a byte order mark. Only the mark is dropped."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)


def decode(data: bytes) -> str:
    """A project file's text, with LF line ends."""
    if len(data) > MAX_FILE_SIZE:
        raise Unreadable(
            "too-large",
            f"The file is larger than the limit of {MAX_FILE_SIZE >> 20} MB.",
        )
    try:
        text = _with_lf(text_from(data).lstrip("\ufeff"))
    except UnicodeDecodeError as error:
        message = f"The file is not UTF-8: it holds the byte 0x{error.object[error.start]:02X}."
        before = _with_lf(text_from(error.object[: error.start]))
        raise Unreadable("bad-encoding", message, before.count("\n") + 1) from None
    if "\0" in text:
        message = "The file holds NUL bytes, as UTF-16 with no byte order mark does."
        raise Unreadable(
            "bad-encoding", message, text.count("\n", 0, text.index("\0")) + 1
        )
    return text


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def make_state_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def make_run_dir(folder: Path) -> bool:
    """Make the folder STATE_DIR/runs/NAME. True if it is new."""
    if folder.is_dir():
        return False
    make_state_folder(folder.parents[1])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return True
