"""The action's Python on a self-hosted runner, where it starts only if told where libpython is."""

from tests import needs
from tests.workflow.test_ci_jobs import ACTION, bash

PYTHON = """#!/bin/bash
IFS=:; for folder in $LD_LIBRARY_PATH; do [ -e "$folder/libpython" ] && found=1; done
[ "$found" ] || exit 127
[ "$2" = venv ] || { echo '{"status": "verified"}'; exit; }
mkdir -p "$3/bin"; cp "$0" "$3/bin/pip"; cp "$0" "$3/bin/crossfix"
"""


@needs.program("jq")
def test_both_steps_find_the_library(tmp_path):
    python, library = tmp_path / "tool cache/bin/python", tmp_path / "tool cache/lib/libpython"
    for file in (python, library):
        file.parent.mkdir(parents=True)
        file.touch(0o755)
    python.write_text(PYTHON)
    steps = {step["id"]: step for step in ACTION["runs"]["steps"]}
    env = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
    bash(steps["install"]["run"], tmp_path, env | {"PYTHON": str(python)})
    bash(steps["fix"]["run"], tmp_path, env)
    assert "status=verified" in (tmp_path / "output").read_text()
