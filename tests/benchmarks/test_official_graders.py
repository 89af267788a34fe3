"""The real packages: on a private Podman for Docker, and on a stand-in for the hosted service."""

import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crossfix.research.benchmarks.folder import BenchmarkFolder
from tests import needs
from tests.benchmarks import images, tasks
from tests.benchmarks.images import JAVA, JAVA_FILE, JAVA_GOLD
from tests.benchmarks.tasks import GOLD, WRONG, diff, enter_predictions, outcomes, run_crossfix
from tests.sandboxes.engines import private_engine


@needs.heavy("root, for Podman")
@needs.program("podman")
@needs.package("swebench")
def test_swebench_harness(tmp_path):
    patches = {
        "right": GOLD,
        "wrong": WRONG,
        "breaking": tasks.BREAKING,
        "stale": GOLD.replace("calc.py", "gone.py"),
        "no-image": GOLD,
    }
    images.swebench_rootfs(tmp_path / "rootfs", tasks.make_repo(tmp_path / "calc"), GOLD)
    with private_engine("podman", tmp_path) as engine:
        image = engine.build(tmp_path / "rootfs")
        rows = [images.swebench_record(name, image) for name in patches]
        rows[-1]["image"] = "localhost/absent:1"
        folder = enter_predictions(tmp_path / "out", rows, patches)
        env = images.harness_environment(engine)
        done = run_crossfix("grade", folder.path, "--workers", 2, env=env)
        assert engine("ps", "--all", "--quiet") == ""
    results = folder.results()
    assert list(outcomes(results).values()) == [
        *("RESOLVED", "WRONG_FIX", "REGRESSION", "PATCH_DID_NOT_APPLY", "MISSING_ARTEFACT")
    ]
    assert (done.returncode, "localhost/absent:1 not found" in done.stderr) == (3, True)
    assert (folder.path / results.tasks["right"].verdict.logs / "report.json").exists()


@needs.heavy("root, for Podman, and Maven's plugins")
@needs.program("podman", "mvn")
@needs.package("multi_swe_bench")
def test_multi_swe_bench_harness(maven_rootfs, tmp_path):
    fixed = JAVA.replace("a - b", "a + b")
    patches = [
        diff(JAVA_FILE, JAVA, JAVA.replace("a - b", "a * b")),
        diff(JAVA_FILE, JAVA, fixed.replace("2 * a", "3 * a")),
        diff(JAVA_FILE, JAVA, JAVA.replace("a - b", "does not compile")),
        JAVA_GOLD.replace("a - b", "a / b"),
    ]
    # The hidden patch adds the same file, and one `git apply` of both would fail.
    colliding = JAVA_GOLD + images.JAVA_TEST_PATCH.replace("holds", "mine")
    name = "google__gson-7"
    folder = enter_predictions(tmp_path / "out", [images.maven_record()], {name: colliding})
    for number, patch in enumerate(patches, 1):
        folder.run(name).candidate(number).path.mkdir(parents=True)
        folder.run(name).candidate(number).patch.write_text(patch)
    with private_engine("podman", tmp_path) as engine:
        engine.build(maven_rootfs[0], images.MAVEN_IMAGE)
        env = images.harness_environment(engine)
        done = run_crossfix("grade", folder.path, "--candidates", env=env)
    assert done.returncode == 0, done.stderr
    task = folder.results().tasks[name]
    assert (task.verdict.outcome, task.verdict.category) == ("RESOLVED", None)
    assert [(verdict.outcome, verdict.category) for verdict in task.candidates.values()] == [
        ("WRONG_FIX", "no_fixed_tests"),
        ("REGRESSION", "regressed_passing_tests"),
        ("WRONG_FIX", "no_fix_test_results"),
        ("PATCH_DID_NOT_APPLY", "patch_apply_failed"),
    ]


@needs.heavy("root, for Podman")
@needs.program("podman")
@needs.package("swebench")
def test_a_stopped_grader_leaves_no_container(tmp_path):
    images.swebench_rootfs(tmp_path / "rootfs", tasks.make_repo(tmp_path / "calc"), GOLD)
    with private_engine("podman", tmp_path) as engine:
        row = images.swebench_record("A", engine.build(tmp_path / "rootfs"))
        row["eval_script"] = "sleep 600"
        folder = enter_predictions(tmp_path / "out", [row], {"A": GOLD})
        command = [sys.executable, "-m", "crossfix", "grade", folder.path]
        env = os.environ | images.harness_environment(engine)
        with subprocess.Popen(command, env=env) as grader:
            while grader.poll() is None and not any(folder.grading.rglob("eval.sh")):
                time.sleep(0.2)
            grader.terminate()
        assert (grader.returncode, engine("ps", "--all", "--quiet")) == (130, "")


@needs.package("swebench")
def test_a_dataset_too_old_for_the_harness_is_refused_before_it_runs(tmp_path):
    folder = enter_predictions(tmp_path / "out", [tasks.record("a", None)], {"a": GOLD})
    done = run_crossfix("grade", folder.path)
    assert (done.returncode, "a has no `image`" in done.stderr) == (2, True)


class HostedService(BaseHTTPRequestHandler):
    """Like the real one, it keeps the first patch that a run gives for a task."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        run = self.server.runs.setdefault(asked["run_id"], {})
        if self.path == "/submit":
            sent = asked["prediction"]
            run.setdefault(sent["instance_id"], sent["model_patch"])
            answer = {"launched": True, "instance_id": sent["instance_id"]}
        elif self.path == "/poll-jobs":
            answer = {"running": [], "completed": list(run)}
        else:
            counts = ("total", "submitted", "resolved", "error", "pending", "completed", "failed")
            report = {f"{name}_instances": 1 for name in counts}
            report["resolved_ids"] = [name for name in run if run[name] == GOLD]
            report["unresolved_ids"] = [name for name in run if run[name] == WRONG]
            answer = {"report": report}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), HostedService) as server:
        server.runs = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "SWEBENCH_API_URL": f"http://127.0.0.1:{server.server_port}",
            "SWEBENCH_API_KEY": "k",
        }
        server.shutdown()


@needs.program("sb-cli")
def test_sb_cli_grades_a_changed_patch_anew(tmp_path, service):
    rows, out = [tasks.record(name, None) for name in "abc"], tmp_path / "out"
    for patch, outcome in [(GOLD, "RESOLVED"), (WRONG, "WRONG_FIX")]:
        enter_predictions(out, rows, {"a": patch, "b": GOLD, "c": "the service fails on this"})
        done = run_crossfix("grade", out, "--grader", "sb-cli", env=service)
        assert done.returncode == 3, done.stderr
        expected = {"a": outcome, "b": "RESOLVED", "c": "MISSING_ARTEFACT"}
        assert outcomes(BenchmarkFolder(out).results()) == expected
