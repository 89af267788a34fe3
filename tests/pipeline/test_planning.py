import json
import os
from pathlib import Path

import pytest
import yaml

from crossfix.config import Config, Layer, load_config
from crossfix.core.errors import InputError
from crossfix.research.benchmarks.manifest import as_layer
from crossfix.research.pipeline import jobs, provenance, workflow
from crossfix.research.pipeline.cluster import SHIPPED, load_cluster
from crossfix.research.pipeline.file import STAGES
from crossfix.research.pipeline.jobs import JobContext
from crossfix.research.pipeline.launch import make_plan
from tests import needs
from tests.benchmarks.tasks import make_repo, record, write_lines
from tests.pipeline.sweeps import EXAMPLES

pytestmark = needs.package("snakemake")
MODEL = {"name": "example/model", "base_url": "http://127.0.0.1:1/v1"}
BENCH = {"bench/01", "bench/02"}
POST = {"bench_post/01", "bench_post/02"}
SELECTED = {"tts", "variants/untrained/tts"}


@pytest.fixture
def plan(tmp_path):
    write_lines(tmp_path / "tasks.jsonl", [record(name, "calc") for name in "abc"])

    def make(cluster="local", only=(), **settings):
        values = {"dataset": "tasks.jsonl", "out": "sweep", "model": MODEL, "k": 2} | settings
        (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
        return make_plan(tmp_path / "pipeline.yaml", cluster, only=only)

    return make


def rules_of(plan, tmp_path):
    workflow.write_rules(plan, Path("plan.json"), tmp_path / "rules.json")
    rules = json.loads((tmp_path / "rules.json").read_text())["rules"]
    return {rule["name"].rpartition("_")[0]: rule for rule in rules}


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({"selection": {"bug_weight": 0.5}}, SELECTED | {"report"}),
        ({"rl": {"steps": 7}}, {"rl", "tts", "report"} | POST),
        ({"sft": {"rank": 4}}, {"sft", "rl", "tts", "report"} | POST),
        ({"train": {"seed": 1}}, {"synth", "sft", "rl", "tts", "report"} | POST),
        ({"bench_post": {"agent": {"gates": False}}}, {"tts", "report"} | POST),
        ({"seed": 5}, {"test", "synth", "sft", "rl", "report"} | BENCH | POST | SELECTED),
        ({"model": MODEL | {"base_url": "http://127.0.0.1:2/v1", "timeout": 5}}, set()),
        ({"shards": 3, "workers": 9, "cluster": "slurm-docker"}, set()),
    ],
)
def test_a_setting_decides_its_own_stage_and_those_that_read_it(plan, change, rerun):
    before, after = plan(stages=list(STAGES)).steps, plan(stages=list(STAGES), **change).steps
    assert {name for name in after if after[name].digest != before[name].digest} == rerun


def test_more_seeds_leave_the_first_ones_alone(plan):
    before, after = plan().steps, plan(k=3).steps
    assert all(after[name].digest == before[name].digest for name in BENCH)
    assert after["tts"].inputs["candidates"] == ["bench/01", "bench/02", "bench/03"]


def test_a_dataset_counts_by_its_chosen_records_not_its_bytes(plan, tmp_path):
    file, chosen = tmp_path / "tasks.jsonl", {"tasks": {"ids": ["a"]}}
    before = plan(**chosen).steps["bench/01"].digest
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert plan(**chosen).steps["bench/01"].digest == before
    write_lines(file, [record("a", "calc"), record("new", "calc")])
    assert plan(**chosen).steps["bench/01"].digest == before
    write_lines(file, [record("a", "calc", FAIL_TO_PASS=["another"])])
    assert plan(**chosen).steps["bench/01"].digest != before


def test_an_edit_to_a_local_checkout_outdates_the_runs(plan, tmp_path):
    calc = make_repo(tmp_path / "calc")
    before = plan().steps["bench/01"].digest
    os.utime(calc / "calc.py", (1, 1))
    assert plan().steps["bench/01"].digest == before
    (calc / "calc.py").write_text("edited\n")
    assert plan().steps["bench/01"].digest != before


def test_a_variant_shares_the_candidates_that_it_does_not_change(plan):
    variants = {"weights": {"selection": {"bug_weight": 1}}, "paper": {"preset": "paper"}}
    steps = plan(variants=variants).steps
    assert steps["variants/weights/tts"].inputs["candidates"] == sorted(BENCH)
    assert steps["variants/paper/tts"].inputs["candidates"][0] == "variants/paper/bench/01"
    assert steps["report"].settings["systems"] == ["main", "weights", "paper"]


@pytest.mark.parametrize(
    ("stages", "folders"),
    [
        ("bench, REPORT", ["prepare/tasks", "bench/01", "bench/02", "report"]),
        (["rl", "bench_post"], ["prepare/tasks", "rl", *sorted(POST)]),
    ],
)
def test_a_subset_of_the_stages_is_planned_with_its_tasks(plan, stages, folders):
    assert list(plan(stages=stages).steps) == folders


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stagse": []}, "unknown setting `stagse`; did you mean `stages`"),
        ({"stages": ["benchmark"]}, "`stages.0`: Input should be 'prepare'"),
        ({"stages": ["tts"]}, "`tts` needs .*bench/01.* add `bench` to the stages"),
        ({"only": ["sft"]}, "`sft` is not among the file's stages"),
        ({"dataset": "lost.jsonl"}, "`lost.jsonl` is not a file"),
        ({"out": "tasks.jsonl"}, "name a folder"),
        ({"model": None}, "name a model"),
        ({"shards": 10**6}, "`shards`"),
        ({"sft": {"rnak": 4}}, "unknown setting `sft.rnak`"),
        ({"variants": {"../up": {}}}, "`variants.../up`"),
        ({"variants": {"Main": {}}}, "the name `main` is taken"),
        ({"variants": {"v": {"agent": {"gtaes": False}}}}, "variant v: unknown setting"),
        ({"reuse": {"bench": "nowhere"}}, "cannot reuse `bench`: .* is missing"),
        ({"cluster": "mars"}, "no cluster profile `mars`.* slurm-apptainer"),
        ({"stages": list(STAGES), "train": {"ids": list("abc")}}, "leaves none"),
        ({"stages": list(STAGES), "sft": {"per_phase": True}}, "cannot follow"),
        ({"stages": list(STAGES), "model": MODEL | {"name": "alias"}}, "set `sft.base`"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(plan, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        plan(**settings)
    assert not (tmp_path / "sweep").exists()


def test_a_folder_of_other_work_is_not_taken_for_a_sweep(plan, tmp_path):
    (tmp_path / "sweep/test").mkdir(parents=True)
    with pytest.raises(InputError, match="holds `test` of something else"):
        plan()


def test_work_under_other_settings_is_set_aside_and_other_work_resumes(plan, tmp_path):
    out, attic = tmp_path / "sweep", tmp_path / "attic"
    step = plan().steps["prepare/tasks"]
    first = provenance.claim(out, step, attic)
    (out / step.folder / "hours").touch()
    assert provenance.claim(out, step, attic).id == first.id
    other = plan(tasks={"ids": ["a"]}).steps["prepare/tasks"]
    assert provenance.claim(out, other, attic).id != first.id
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("hours")] == ["attic"]


def test_gpus_are_asked_for_only_by_jobs_that_serve_a_model(plan, tmp_path):
    remote = rules_of(plan("slurm-apptainer"), tmp_path)
    own = rules_of(plan("slurm-apptainer", model={"name": "local:example/model"}), tmp_path)
    assert {rule["resources"]["gpu"] for rule in remote.values()} == {0}
    gpus = {
        name: rule["resources"]["gpu"] for name, rule in own.items() if rule["resources"]["gpu"]
    }
    assert gpus == {"test": 2, "bench_01": 2, "bench_02": 2}


def test_a_site_profile_extends_a_shipped_one(plan, tmp_path):
    rules = rules_of(plan(str(EXAMPLES / "pipeline/clusters/my-cluster.yaml")), tmp_path)
    assert rules["bench_01"]["command"].startswith("module load apptainer cuda && ")
    assert rules["bench_01"]["resources"]["slurm_partition"] == "gpu"
    assert rules["tts"]["resources"]["slurm_partition"] == "cpu"
    assert rules["grade_tts"]["command"].startswith("ssh docker-host ")
    assert rules["grade_tts"]["local"]


@pytest.mark.parametrize("dataset", ["lite", "verified"])
def test_the_hosted_grader_is_told_the_dataset(plan, monkeypatch, dataset):
    made, commands = plan(dataset=dataset, grade={"grader": "sb-cli"}), []
    monkeypatch.setattr(JobContext, "run", lambda _, command, lenient: commands.append(command))
    jobs.grade(JobContext(made, Path("plan.json"), made.jobs(made.steps["bench/01"])[-1]))
    assert f"--subset=swe-bench_{dataset}" in commands[0]


def test_the_variable_names_the_cluster_unless_the_option_does(plan, monkeypatch):
    monkeypatch.setitem(os.environ, "ENV_NAME", "slurm-docker")
    assert plan(None).cluster.place("tts").sandbox == "docker"
    assert plan("local").cluster.executor == "local"


def test_five_profiles_are_shipped(tmp_path):
    executors = {
        file.stem: load_cluster(file.stem, tmp_path).executor for file in SHIPPED.iterdir()
    }
    assert executors == {
        "local": "local",
        "docker-host": "local",
        "slurm-apptainer": "slurm",
        "slurm-docker": "slurm",
        "generic": "cluster-generic",
    }


def test_each_phase_is_routed_to_its_adapter_on_the_jobs_own_server(plan, tmp_path):
    for phase in ("fix", "localize"):
        (tmp_path / "sft/adapters" / phase).mkdir(parents=True)
    config = Config.model_validate(plan(stages=list(STAGES)).steps["bench_post/01"].config)
    model = jobs.with_adapters(config, tmp_path / "sft").model
    assert (model.name, model.base_url) == ("local:example/model", None)
    assert {route.phase: Path(model.serve.adapters[route.name]).name for route in model.routes} == {
        "fix": "fix",
        "localize": "localize",
    }


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("pipeline/*.yaml")), ids=lambda p: p.stem)
def test_the_examples_reach_their_jobs_unchanged(file):
    for step in make_plan(file, "my-cluster").steps.values():
        if step.config and step.folder.endswith(("01", "tts")):
            config = Config.model_validate(step.config)
            assert load_config(config.preset, [Layer("job", as_layer(config))]) == config
