"""Writing files so that each is there whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

# The glob of the drafts that a process leaves if it is killed outright.
DRAFTS = ".statemark-" + "[0-9a-f]" * 12


def write_atomically(
    files: Mapping[Path, bytes], *, keep_modes: bool = False, durable: bool = False
) -> None:
    """Write every file aside first, so that a full disk changes none of them.

    A symbolic link is replaced, not followed. `durable` waits for the disk.
    """
    drafts = {
        target: target.with_name(f".statemark-{os.urandom(6).hex()}")
        for target in files
    }
    try:
        for target, draft in drafts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(files[target])
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if keep_modes and target.exists():
                shutil.copymode(target, draft)
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in filter(os.path.lexists, drafts.values()):
            draft.unlink()
