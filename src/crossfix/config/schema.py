"""The whole configuration of a run."""

from pydantic import Field, NonNegativeInt, PositiveInt

from crossfix.config.agent import AgentConfig
from crossfix.config.model import ModelConfig
from crossfix.config.project import ProjectConfig
from crossfix.config.sandbox import SandboxConfig
from crossfix.config.section import Incidental, Section
from crossfix.config.selection import SelectionConfig

MAX_CANDIDATES = 1000


class Config(Section):
    preset: str = "default"
    k: int = Field(8, ge=1, le=MAX_CANDIDATES, description="The most candidates to run.")
    first_candidate: PositiveInt = Field(1, description="For candidates run as separate jobs.")
    seed: NonNegativeInt = Field(1000, description="A candidate's seed is this plus its number.")
    action_format: str | None = Field(None, description="Unset: the model's profile decides.")
    keep_start: Incidental[bool] = Field(
        True, description="Keep the starting tree, which `replay` needs."
    )
    preflight: Incidental[bool] = Field(
        True, description="Stop if a test fails because of the sandbox."
    )
    model: ModelConfig = Field(default_factory=ModelConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    selection: SelectionConfig = Field(default_factory=SelectionConfig)
    project: ProjectConfig = Field(default_factory=ProjectConfig)
    agent: AgentConfig
