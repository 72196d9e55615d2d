"""Which matches run in the process, and what guards the others."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import statemark as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from statemark.driving import backtracking, limits
from statemark.driving.backtracking import is_quick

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
    (r"(a|a)*", "a" * 40 + "b"),
    (r"(a|aa)+?", "a" * 60 + "b"),
    (r"(\w+\s?)*", "a" * 40 + "!"),
    (r"(a?){40}a{40}", "a" * 40),
    (r"(|){40}a", ""),
    (r"(){1000000000}", ""),
    (r"(?=(a+)+b)a*", "a" * 40),
    (r"a{40}(?<=(?:a|a){39}b)", "a" * 40),
    (r"(?>(a+)+b)", "a" * 40),
    (r"(?i:(k+)+)", "\N{KELVIN SIGN}" * 40 + "b"),
    (r"(?is)(?-i:(.+)+b)", "\n" * 40),
    (r"\S+@\S+\.\S+", "@." * 5000 + " "),
    (r"\d*\d*", "1" * 100_000 + "x"),
    (r"((?=a*b).)*", "a" * 100_000 + "b"),
    (r"(a*)(a*)\1\2b", "a" * 5000),
]


def in_a_thread(pattern, text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(limits.matches, pattern, text).result()


@pytest.mark.parametrize("pattern", ORDINARY)
def test_an_ordinary_pattern_starts_no_process(pattern, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert in_a_thread(pattern, ORDINARY[pattern])
    assert not in_a_thread(pattern, " ")


@pytest.mark.parametrize("pattern, text", SLOW, ids=[each for each, _ in SLOW])
def test_a_slow_match_is_foreseen(pattern, text):
    assert not is_quick(pattern, text)


def test_the_rest_is_matched_under_a_limit(monkeypatch):
    assert in_a_thread(r"(\w+) \1", "né né") and not in_a_thread(r"(\w+) \1", "a b")
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    with pytest.raises(sm.Refused, match="took over"):
        in_a_thread("(a+)+", "a" * 50 + "b")


def test_time_without_the_processor_does_not_count(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    held_up = limits._CHILD.replace('print("yes"', 'time.sleep(0.2); print("yes"')
    monkeypatch.setattr(limits, "_CHILD", "import time" + held_up)
    assert "sleep" in held_up and in_a_thread(r"(a)\1", "aa")


def test_a_child_that_dies_is_no_mismatch(monkeypatch):
    monkeypatch.setattr(limits, "_CHILD", "raise MemoryError")
    with pytest.raises(sm.Refused, match="ended with 1"):
        in_a_thread(r"(a)\1", "aa")


REPEATS = ["*", "+", "?", "*?", "+?", "{2}", "{0,3}", "{2,}", "*+"]
PATTERNS = st.recursive(
    st.sampled_from(["a", "b", "A", "[ab]", "[^a]", ".", r"\w", "", "$", "(?<=a)"]),
    lambda inner: st.builds("{}{}".format, inner, inner)
    | st.builds("(?:{}|{})".format, inner, inner)
    | st.builds("(?:{}){}".format, inner, st.sampled_from(REPEATS))
    | st.builds("({}{})".format, st.sampled_from(["?i:", "?s:", "?>", "?="]), inner),
    max_leaves=8,
)


@settings(max_examples=500)
@given(PATTERNS, st.text("aab\n", max_size=7))
def test_no_way_that_re_finds_is_missed(pattern, text):
    try:
        ends = backtracking._pieces(pattern)(backtracking._Count(text), 0)
    except backtracking._Unsure:
        return
    found = {
        end
        for end in range(len(text) + 1)
        if re.match(rf"(?:{pattern})(?=[\s\S]{{{len(text) - end}}}\Z)", text)
    }
    assert found <= set(ends)
    if not re.search(r"\$|\?[<>=]|\*\+", pattern):
        assert found == set(ends)


@given(st.integers(1, 3), st.integers(0, 5), st.sampled_from(["*", "+", "*?", "{0,9}"]))
def test_each_way_to_the_same_place_is_counted(options, length, repeat):
    pattern = "(?:" + "|".join(["(a)"] * options) + ")" + repeat
    ends = backtracking._pieces(pattern)(backtracking._Count("a" * length), 0)
    assert ends.count(length) == (options**length if length or repeat != "+" else 0)
