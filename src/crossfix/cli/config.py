"""`crossfix config`."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crossfix.cli import options
from crossfix.core.errors import InputError
from crossfix.core.text import printable

if TYPE_CHECKING:
    from crossfix.config.layers import Setting

BULKY = ("agent.phases.", "agent.prompts.", "agent.skills.", "agent.tools.", "selection.referee.")
"""Pages of text, which would bury the rest."""


def command(
    key: Annotated[
        str, typer.Argument(metavar="KEY", help="One setting, or a section.", show_default=False)
    ] = "",
    repo: options.Repo = Path(),
    preset: options.Preset = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    schema: Annotated[
        Literal["project", "user"] | None, typer.Option(help="Print that file's JSON schema.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the settings, and where each value came from.

    A later source wins: the preset, the repository's crossfix.yaml, your own
    ~/.config/crossfix/config.yaml, CROSSFIX_BASE_URL and CROSSFIX_MODEL, then the command line.

    \b
    Examples:
      crossfix config
      crossfix config agent.limits --preset paper
      crossfix config --schema project
    """
    from crossfix.config import layers
    from crossfix.config.layers import all_layers, user_folder

    if schema:
        wanted = layers.project_schema() if schema == "project" else layers.user_schema()
        return typer.echo(json.dumps(wanted, indent=2))
    given = options.layers_from(config, assignments, sandbox=sandbox)
    every = layers.explain(all_layers(repo, preset, given))
    found = [one for one in every if not key or f"{one.key}.".startswith(f"{key}.")]
    if not found:
        raise InputError(f"there is no setting `{key}`; `crossfix config` lists them")
    if as_json:
        values = {one.key: {"value": one.value, "origin": one.origin} for one in found}
        return typer.echo(json.dumps(values))
    if found[0].key == key:
        return typer.echo(printable(f"{_text(found[0].value)}\n# {found[0].origin}"))
    if not f"{key}.".startswith(BULKY):
        found = [one for one in found if not (one.key.startswith(BULKY) and one.built_in)]
    typer.echo(printable(_table(found)))
    return typer.echo(printable(f"\nYour own settings: {user_folder()}/config.yaml"))


def _text(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _table(found: list["Setting"]) -> str:
    keys = max(len(one.key) for one in found)
    most = max(shutil.get_terminal_size((100, 0)).columns - keys - 32, 24)
    values = [" ".join(_text(one.value).split()) for one in found]
    values = [value if len(value) <= most else f"{value[: most - 3]}..." for value in values]
    width = max(map(len, values))
    here = f"{Path.cwd()}/"
    return "\n".join(
        f"{one.key:{keys}}  {value:{width}}  {one.origin.replace(here, '')}"
        for one, value in zip(found, values, strict=True)
    )
