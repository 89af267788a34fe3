"""Settings that decide which tests run, inside files that also build the product."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.findall(pattern, text)


def _pyproject(text: str) -> object:
    return tomllib.loads(text).get("tool", {}).get("pytest")


def _package_json(text: str) -> object:
    package: dict[str, Any] = json.loads(text or "{}")
    scripts = {name: line for name, line in package.get("scripts", {}).items() if "test" in name}
    return scripts, [package.get(runner) for runner in ("jest", "mocha", "ava", "tap")]


_ini = _matches(r"(?ms)^\[(?:tool:pytest|pytest|testenv[^\]]*)\].*?(?=\s*^\[|\s*\Z)")
_gradle = _matches(r"(?m)^.*\b(?:ignoreFailures|excludeTestsMatching|test\.(?:enabled|onlyIf))\b.*")
_READERS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _ini,
    "tox.ini": _ini,
    "package.json": _package_json,
    "pom.xml": _matches(
        r"(?s)<(?:skipTests|maven\.test\.[\w.]+|testFailureIgnore|testSourceDirectory)>[^<]*"
        r"|maven-surefire-plugin</artifactId>.*?</plugin>"
    ),
    "maven.config": _matches(r"-D(?:skipTests|maven\.test\.|test=)\S*"),
    "build.gradle": _gradle,
    "build.gradle.kts": _gradle,
    "Cargo.toml": _matches(r"(?m)^\s*(?:test|harness|autotests|doctest)\s*=.*"),
    "Makefile": _matches(r"(?m)^(?:tests?|check)\s*:.*\n((?:\t.*\n?)*)"),
}


def changes_runner_settings(name: str, before: bytes, after: bytes) -> bool:
    if name not in _READERS:
        return False
    try:
        old, new = (_READERS[name](data.decode("utf-8-sig", "replace")) for data in (before, after))
    except (ValueError, AttributeError, RecursionError):
        return False  # A file that no runner can read switches no test off.
    return old != new
