"""A Python project with a wrong `mean` and a right `total`, and steps that work on it."""

import shlex

from tests.scripted import DONE

ISSUE = "mean([]) raises ZeroDivisionError, and should give 0"
SOURCE = "def total(xs):\n    return sum(xs)\n\n\ndef mean(xs):\n    return total(xs) / len(xs)\n"
HEAD = "import unittest\n\nfrom calc import mean, total\n\n\nclass Test(unittest.TestCase):\n"
MEAN = "    def test_mean(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n"
TOTAL = "    def test_total(self):\n        self.assertEqual(total([1, 2]), 3)\n"
EMPTY = "    def test_empty(self):\n        self.assertEqual(mean([]), 0)\n"
PROJECT = {
    "calc.py": SOURCE,
    "tests/__init__.py": "",
    "tests/test_mean.py": HEAD + MEAN,
    "tests/test_total.py": HEAD + TOTAL,
}
RIGHT = SOURCE.replace("len(xs)\n", "len(xs) if xs else 0\n")
BREAKS_TOTAL = RIGHT.replace("sum(xs)", "sum(xs) * 2").replace("/ len", "/ 2 / len")


def python(code):
    return f"python3 -c {shlex.quote(f'from calc import *; {code}')}"


SHOWS_BUG, KEEPS_MEAN = python("assert mean([]) == 0"), python("assert mean([2]) == 2")


def put(path, text):
    return f"printf %s {shlex.quote(text)} > {path}"


def script(kind, text, name="t"):
    return put(f'"$SHARE/tests/{kind}/{name}.sh"', f"{text}\n")


def repair(source=RIGHT, bug=SHOWS_BUG, regression=None, *more, **phases):
    tests = [script("bug", bug)] + [script("regression", regression)] * (regression is not None)
    fix = [put("calc.py", source)] * (source is not None) + list(more)
    return {"write_tests": ["\n".join([*tests, DONE])], "fix": ["\n".join([*fix, DONE])]} | phases
