"""What a server's error means, whichever server wrote it."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["unreachable", "transient", "overflow", "rejected", "refused"]
"""`rejected`: the server's parser failed on what the model wrote. `refused`: for good."""

_OVERFLOW = (
    r"maximum context length|context_length_exceeded|exceed_context_size|prompt is too long"
    r"|exceeds? the (available context|maximum allowed length|context (window|length)|configured)"
    r"|exceed context limit|(longer|greater) than the (model's )?(context|maximum model) length"
    r"|cannot truncate prompt|trying to keep the first|request_too_large|model takes at most"
)
_REJECTED = (
    r"(fail\w*|unable|error) (to |while |in )?pars\w+ (the )?(input|tool|model|output|chat)"
    r"|xml (syntax|pars)|tool_use_failed|harmony|unexpected tokens?|invalid diff"
)
_BAD_REQUEST = r"jinja|raise_exception|chat template|does not support tools|insufficient_quota"


@dataclass
class Failure(Exception):
    """One failed request."""

    kind: Kind
    message: str
    status: int | None = None
    retry_after: float | None = None
    body: str = ""


def _message(error: Any) -> str:
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                return _message(error[key])
    return error if isinstance(error, str) else json.dumps(error)


def _kind(status: int, body: str) -> Kind:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, body, re.IGNORECASE))

    if status == 413 or (status != 429 and says(_OVERFLOW)):
        return "overflow"
    if says(_BAD_REQUEST):
        return "refused"
    rejected = says(_REJECTED) or (status == 500 and says(r"pars(e|ing)|tool.?call|xml"))
    if status in (400, 500) and rejected and not says(r"<html|<\?xml"):
        return "rejected"
    return "transient" if status in (408, 409, 425, 429) or status >= 500 else "refused"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after-ms") or headers.get("retry-after")
    if not value:
        return None
    try:
        seconds = float(value) / (1000 if "retry-after-ms" in headers else 1)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None


def from_response(status: int, body: str, headers: Mapping[str, str]) -> Failure:
    try:
        message = _message(json.loads(body))
    except ValueError:
        message = body
    if "location" in headers:
        message = f"redirected to {headers['location']}"
    body = body[:20_000]
    return Failure(_kind(status, body), message, status, _retry_after(headers), body)


def from_event(event: Mapping[str, Any]) -> Failure:
    """An error that arrived under HTTP 200."""
    error = event.get("error") or event
    code = error.get("code") if isinstance(error, dict) else None
    body = json.dumps(error)
    invalid = re.search("invalid_request|BadRequest", body)
    status = code if isinstance(code, int) and code >= 400 else 400 if invalid else 500
    return from_response(status, body, {})
