"""What SFT and GRPO share: the weights, the adapter, the arguments, and going on after a stop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoTokenizer, set_seed
from trl.trainer.utils import create_model_from_path

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.research.training.settings import Training

CHECKPOINTS = "checkpoints"
_SEES_IMAGES = r".*\b(visual|vision_tower|multi_modal_projector)\b.*"


def on_cpu() -> bool:
    return not torch.accelerator.is_available()


def load_tokenizer(base: str) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(base)
    if not tokenizer.chat_template:
        raise InputError(f"{base} has no chat template, so it cannot be trained on conversations")
    return tokenizer


def window(base: str, settings: Training) -> int:
    config = AutoConfig.from_pretrained(base).get_text_config()
    return settings.max_length or int(config.max_position_embeddings)


def load_policy(base: str, settings: Training, adapter: Path | None = None) -> Any:
    """The base model under a trainable adapter: the given one, or a new one."""
    set_seed(settings.seed)
    # As its own architecture, so that the adapter's layers have the names that a server expects.
    model = create_model_from_path(base, dtype="float32" if on_cpu() else "auto", device_map=None)
    if adapter:
        return PeftModel.from_pretrained(model, adapter, is_trainable=True)
    lora = LoraConfig(
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        exclude_modules=_SEES_IMAGES if hasattr(model.config, "vision_config") else None,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, lora)


def arguments(kind: Callable[..., Any], settings: Training, work: Path, **own: Any) -> Any:
    shared = {
        "output_dir": str(work),
        "seed": settings.seed,
        "use_cpu": on_cpu(),
        "bf16": not on_cpu(),
        "activation_checkpointing": not on_cpu(),
        "per_device_train_batch_size": 1,
        "logging_steps": 1,
        "save_steps": 10,
        "save_total_limit": 2,
        "report_to": "none",
        "disable_tqdm": True,
    }
    try:
        return kind(**shared | own | settings.trainer)
    except (TypeError, ValueError) as error:
        raise InputError(f"TRL refuses the `trainer` settings: {error}") from None


def train(trainer: Any, adapter: Path) -> list[dict[str, float]]:
    """Go on from the last whole checkpoint, save the adapter, and give each step's figures."""
    work = Path(trainer.args.output_dir)
    # The trainer's state is the last file of a checkpoint to be written.
    whole = [state.parent for state in work.glob("checkpoint-*/trainer_state.json")]
    last = max(whole, key=lambda path: int(path.name.partition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=last and str(last))
    trainer.save_model(str(adapter))
    trainer.accelerator.wait_for_everyone()
    return [step for step in trainer.state.log_history if "loss" in step]


def drop_checkpoints(out: Path) -> None:
    remove(out / CHECKPOINTS)
