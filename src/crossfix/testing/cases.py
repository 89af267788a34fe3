"""The cases that a test reported, and how people name them."""

import io
import re
from pathlib import Path
from xml.etree.ElementTree import ParseError

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, Skipped

from crossfix.core.text import printable
from crossfix.languages import read_cases
from crossfix.languages.base import CaseOutcome
from crossfix.workspace.share import read_share

_WORST_LAST: tuple[CaseOutcome, ...] = ("pass", "skip", "fail")


def reported_cases(folder: Path, output: str) -> dict[str, CaseOutcome]:
    """Those of the JUnit reports in `$JUNIT_DIR`, else of its other files, else of the output."""
    files = read_share(folder)
    reports = [file.data for path, file in files.items() if path.lower().endswith(".xml")]
    others = [f.data.decode(errors="replace") for p, f in files.items() if not p.endswith(".xml")]
    return _junit(reports) or read_cases("\n".join(others)) or read_cases(output)


def is_named(case: str, given: str) -> bool:
    """Whether `given` names that case, or all its parameters, in any runner's spelling."""
    words, wanted = _words(case.partition("[")[0] if "[" not in given else case), _words(given)
    if unittest := re.fullmatch(r"(\w+) \(([\w.]+?)(\.\1)?\)", given):
        wanted = _words(f"{unittest[2]}.{unittest[1]}")
    shorter = min(len(words), len(wanted))
    return case == given or (shorter > 0 and words[-shorter:] == wanted[-shorter:])


def _words(name: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"\.py\b", "", name))


def _junit(reports: list[bytes]) -> dict[str, CaseOutcome]:
    """A case that is named twice has its worse outcome. A broken report holds none."""
    cases: dict[str, CaseOutcome] = {}
    for data in reports:
        try:
            report = JUnitXml.fromfile(io.BytesIO(data))
            found = [case for suite in report for case in suite]
        except (ParseError, JUnitXmlError, SyntaxError, ValueError, LookupError, RecursionError):
            continue
        for case in found:
            name = printable("::".join(filter(None, [case.classname, case.name])))
            outcome: CaseOutcome = "pass"
            if any(isinstance(result, Failure | Error) for result in case.result):
                outcome = "fail"
            elif any(isinstance(result, Skipped) for result in case.result):
                outcome = "skip"
            cases[name] = max(outcome, cases.get(name, "pass"), key=_WORST_LAST.index)
    return cases
