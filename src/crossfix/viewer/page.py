"""What every page of the viewer has: its one script, and data for that to read."""

import base64
import hashlib
import shlex
from pathlib import Path

from markupsafe import Markup
from pydantic_core import to_json

from crossfix.research.report.html import environment

SCRIPTS = ("entries.js", "run.js", "tasks.js")


def render_page(template: str, **values: object) -> str:
    """The policy names the script by its hash, so no other can run."""
    script = "".join(environment(__package__).get_template(name).render() for name in SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render_part(template, script=Markup(script), digest=digest, **values)


def render_part(template: str, **values: object) -> str:
    return environment(__package__).get_template(template).render(values, duration=duration)


def as_data(value: object) -> Markup:
    """JSON for a `<script>` element. Without a `<`, no text can end that."""
    return Markup(to_json(value).replace(b"<", rb"\u003c").decode())


def as_typed(path: Path) -> str:
    """For a command that the page suggests."""
    here = Path.cwd()
    short = str(path.relative_to(here) if path.is_relative_to(here) else path)
    return shlex.quote(f"./{short}" if short.startswith("-") else short)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
