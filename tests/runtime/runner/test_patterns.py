"""Every match is made within a time limit, in any thread."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import statemark as sm
from statemark.runner import patterns

NUMBER = r"(0|[1-9]\d*)"
TAG = r"(?:0|[1-9]\d*|\d*[a-zA-Z-][0-9a-zA-Z-]*)"
ORDINARY = {
    r"O-[0-9]+": "O-" + "1" * 200_000,
    r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "123E4567-e89b-12d3-a456-426614174000",
    r"^\d{4}-(0[1-9]|1[0-2])-\d\d(T\d\d:\d\d(:\d\d)?Z)?$": "2024-02-29T12:00Z",
    r"\S+@\S+\.\S+": "first.last+tag@mail.example.org",
    r"[\w.+-]+@([\w-]+\.)+[a-z]{2,}": "first.last+tag@mail.example.org",
    rf"{NUMBER}\.{NUMBER}\.{NUMBER}(-{TAG}(\.{TAG})*)?(\+[\w.-]+)?": "1.20.3-rc.1+b5",
    r"https?://[^\s/]+(:\d+)?(/[^\s?]*)*?(\?\S*)?": "https://example.org/a/b.html?c=d",
    r"[a-z0-9]+(-[a-z0-9]+)*": "-".join(["slug"] * 200),
    r"(?=.*\d)(?!-)[\w-]{3,63}(?<!-)": "host-1",
    r"(?s).*\S.*": "A few lines\nof prose.",
}
SLOW = [
    (r"(a+)+", "a" * 40 + "b"),
    (r"(?=(a+)+b)a*", "a" * 40),
    (r"(?x)(a+) +", "a" * 40 + "b"),
    ("a?" * 40 + "a" * 40, "a" * 40),
    (r"\d*\d*", "1" * 100_000 + "x"),
]


def in_a_thread(pattern, text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(patterns.matches, pattern, text).result()


@pytest.mark.parametrize("pattern", ORDINARY)
def test_one_process_makes_all_the_matches(pattern, monkeypatch):
    assert patterns.matches(r"(\w)+ \1", "né é")
    monkeypatch.delattr(subprocess, "Popen")
    assert in_a_thread(pattern, ORDINARY[pattern])
    assert not in_a_thread(pattern, " ")


def test_a_simple_pattern_on_a_short_text_needs_no_process(monkeypatch):
    monkeypatch.setattr(patterns, "_matchers", {})
    monkeypatch.delattr(subprocess, "Popen")
    assert patterns.matches("(O|P)-[0-9]+", "O-1")
    assert not patterns.matches("(O|P)-[0-9]+", "O-1x")


@pytest.mark.parametrize("pattern, text", SLOW, ids=[each for each, _ in SLOW])
def test_a_slow_match_is_refused_and_the_next_is_made(pattern, text, monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.05)
    with pytest.raises(sm.Refused, match="took over"):
        in_a_thread(pattern, text)
    assert in_a_thread("(a)+", "aa")


@pytest.fixture
def child(monkeypatch):
    monkeypatch.setattr(patterns, "_matchers", {})
    yield lambda code: monkeypatch.setattr(patterns, "_CHILD", code)
    patterns._close()


def test_time_without_the_processor_does_not_count(monkeypatch, child):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.05)
    held_up = patterns._CHILD.replace("found =", "time.sleep(0.2); found =")
    child("import time" + held_up)
    assert "sleep" in held_up and in_a_thread("(a)+", "aa")


def test_a_child_that_dies_is_no_mismatch(child):
    child("raise MemoryError")
    with pytest.raises(sm.Refused, match="has ended"):
        in_a_thread("(a)+", "aa")
