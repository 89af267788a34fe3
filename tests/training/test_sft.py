import json

import pytest

from crossfix.core.errors import InputError
from crossfix.research.training import data
from crossfix.research.training.chat import Template, examples
from crossfix.research.training.settings import SftSettings, SynthSettings
from tests import needs
from tests.training import tiny
from tests.training.logs import graded, opened, turn

pytestmark = needs.package("trl")


def tokenized(tmp_path, log, template):
    words = tiny.tokenizer(template)
    rows = data.sft_rows(data.attempts([graded(tmp_path, {"t": {1: ("RESOLVED", log)}})]))
    return [
        (words.decode(one.input_ids), words.decode([n for n in one.labels() if n >= 0]))
        for one in examples(rows, Template(words))
    ]


def test_only_replies_carry_loss_and_phases_share_a_sequence(tmp_path):
    ((whole, learned),) = tokenized(tmp_path, opened() + turn("né") + turn("b", "fix"), "smollm2")
    assert learned == "né<|im_end|>b<|im_end|>"
    assert "output of né" in whole


def test_reasoning_that_the_server_drops_is_not_in_later_prompts(tmp_path):
    log = opened() + turn("a", reasoning="first idea") + turn("b", reasoning="second idea")
    (_, first), (whole, second) = tokenized(tmp_path, log, "qwen3_5_think")
    assert first == "first idea\n</think>\n\na<|im_end|>"
    assert second == "second idea\n</think>\n\nb<|im_end|>"
    assert "first idea" not in whole


def test_reasoning_that_the_server_keeps_stays_in_one_sequence(tmp_path):
    log = opened(wrap_results=True) + turn("a", reasoning="one") + turn("b", reasoning="two")
    ((_, learned),) = tokenized(tmp_path, log, "qwen3_5_think")
    assert learned == "one\n</think>\n\na<|im_end|>two\n</think>\n\nb<|im_end|>"


@pytest.fixture
def fine_tune(tmp_path):
    from crossfix.research.training.sft import fine_tune

    log = opened() + turn("look", output="x" * 200) + turn("mend", "fix")
    folder = graded(tmp_path / "bench", {"t": {1: ("RESOLVED", log)}})
    data.synthesize([folder], ["t"], SynthSettings(), folder)
    base, out = tiny.save_model(tmp_path / "base"), tmp_path / "sft"

    def run(**settings):
        fine_tune(base, folder, SftSettings(learning_rate=0.01, **settings), {}, out)
        return json.loads((out / "summary.json").read_text())["adapters"]

    return run


def test_one_adapter_for_each_phase(fine_tune, tmp_path):
    adapters = fine_tune(per_phase=True, steps=4)
    assert list(adapters) == ["reproduce", "fix"]
    for name, figures in adapters.items():
        assert figures["replies"] == 1
        assert figures["loss"][-1] < figures["loss"][0]
        assert tiny.weights(tmp_path / "sft/adapters" / name)


def test_a_long_row_stops_training_unless_skipping_is_asked_for(fine_tune):
    with pytest.raises(InputError, match="1 of 2 replies end past 100 tokens"):
        fine_tune(max_length=100)
    figures = fine_tune(max_length=100, too_long="skip")["all"]
    assert (figures["replies"], figures["skipped_replies"]) == (1, 1)
    with pytest.raises(InputError, match="silently"):
        fine_tune(trainer={"max_length": 50})


def test_training_goes_on_from_its_last_checkpoint(fine_tune, monkeypatch):
    from trl import SFTTrainer

    steps, real_step = [], SFTTrainer.training_step

    def step(trainer, *arguments):
        steps.append(trainer.state.global_step)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return real_step(trainer, *arguments)

    monkeypatch.setattr(SFTTrainer, "training_step", step)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(steps=4, trainer={"save_steps": 1})
    assert len(fine_tune(steps=4, trainer={"save_steps": 1})["all"]["loss"]) == 4
    assert steps == [0, 1, 2, 2, 3]
