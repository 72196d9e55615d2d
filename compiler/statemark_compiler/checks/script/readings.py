"""A place where a script reads a value's text a second time, in any language."""

import re
from enum import Enum, auto
from typing import NamedTuple

HOLE_WORD = re.compile(r"statemark_value_\d+_")


class Kind(Enum):
    CODE = auto()
    TRAP = auto()
    PROGRAM = auto()
    REMOTE = auto()
    INPUT = auto()
    FORMAT = auto()
    ARITHMETIC = auto()
    NAME = auto()
    # The program that a shell script gives to one of these.
    AWK = auto()
    SED = auto()
    JQ = auto()
    PYTHON = auto()
    PERL = auto()
    RUBY = auto()
    NODE = auto()
    # In a Python script.
    PYTHON_CODE = auto()
    PYTHON_SHELL = auto()
    PYTHON_FORMAT = auto()


class Reading(NamedTuple):
    kind: Kind
    reader: str
    hole: str
    line: int  # where the text that is read begins, counted from 0
    is_direct: bool  # the hole is in that text, and no variable brought it there
