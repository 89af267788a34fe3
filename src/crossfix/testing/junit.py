"""The cases in the JUnit reports that a test wrote."""

import io
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, Skipped

from crossfix.core.text import printable
from crossfix.workspace.share import read_share

CaseOutcome = Literal["pass", "skip", "fail"]
_WORST_LAST: tuple[CaseOutcome, ...] = ("pass", "skip", "fail")


def read_cases(folder: Path) -> dict[str, CaseOutcome]:
    """A case that is named twice has its worse outcome. A broken report holds none."""
    cases: dict[str, CaseOutcome] = {}
    for path, file in read_share(folder).items():
        if not path.lower().endswith(".xml"):
            continue
        try:
            report = JUnitXml.fromfile(io.BytesIO(file.data))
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
