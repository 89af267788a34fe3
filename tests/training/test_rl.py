import json

import pytest

from crossfix.config import Layer, load_config
from crossfix.core.errors import SandboxError
from crossfix.models import Traits
from crossfix.research.benchmarks.records import parse
from crossfix.research.training import rollouts
from crossfix.research.training.chat import Template
from crossfix.research.training.rollouts import Policy, Rounds, Sample
from crossfix.research.training.settings import RlSettings
from tests import needs
from tests.benchmarks.tasks import ONE_PHASE, make_repo, record
from tests.training import tiny

pytestmark = needs.package("trl")


@pytest.fixture
def play(tmp_path):
    """Plays a rollout whose policy draws the given command, and gives its reward."""
    task = parse(record("one", make_repo(tmp_path / "calc")), "test", tmp_path)
    config = load_config(layers=[Layer("test", {"agent": ONE_PHASE})])
    template = Template(tiny.tokenizer())

    async def run(command, window=99_999):
        reply = template.encode(f'```bash\n{command} && phase done "ok"\n```<|im_end|>')
        rounds = Rounds(lambda prompts: [Sample(reply, None, True)] * len(prompts) or None)
        policy = Policy(template, Traits("tiny", window, 100, "markdown_bash"), rounds)
        arena = rollouts.Arena(config, RlSettings(), [])
        return (await rounds.play([arena.play(task, policy, tmp_path / "rollout")]))[0]

    return run


@pytest.mark.parametrize(
    ("command", "reward"),
    [
        ("sed -i 's/a - b/a + b/' calc.py", 1),
        ("sed -i 's/a - b/a + b/; s/2 \\* a/a/' calc.py", 0),
        ("echo 'def test_add(self): pass' > tests/test_calc.py", 0),
    ],
)
async def test_the_hidden_tests_give_the_reward(play, command, reward):
    assert await play(command) == reward


async def test_what_is_not_the_policys_fault_is_not_scored(play, monkeypatch):
    assert "no room for a reply" in await play("true", window=600)

    def broken(*_):
        raise SandboxError("the sandbox went away")

    monkeypatch.setattr(rollouts, "open_grader", broken)
    assert await play("echo >> calc.py") == "the sandbox went away"


def test_grpo_goes_on_from_its_last_step(tmp_path, monkeypatch):
    from crossfix.research.training.rl import reinforce

    played, real_play = [], rollouts.Arena.play

    async def play(arena, task, policy, folder):
        played.append(folder.parent.name)
        if played == ["1", "1", "2"]:
            raise OSError("the node is going down")
        return await real_play(arena, task, policy, folder)

    monkeypatch.setattr(rollouts.Arena, "play", play)
    agent = ONE_PHASE | {"prompts": {"system": "Fix it.", "opening": "{{ issue }}"}}
    settings = RlSettings(reward="toy", steps=2, rollouts=2, turns=1, reply_tokens=16)
    arena = rollouts.Arena(load_config(layers=[Layer("test", {"agent": agent})]), settings, [])
    task = parse(record("one", make_repo(tmp_path / "calc")), "test", tmp_path)
    arguments = (tiny.save_model(tmp_path / "tiny"), None, [task], arena, tmp_path / "rl")
    with pytest.raises(OSError, match="going down"):
        reinforce(*arguments)
    reinforce(*arguments)
    assert played == ["1", "1", "2", "2", "2", "2"]
    assert len(json.loads((tmp_path / "rl/summary.json").read_text())["mean_reward"]) == 2
