"""What a repository says about itself."""

from pydantic import Field, model_validator

from crossfix.config.section import Section


class Service(Section):
    command: str = Field(description="Runs the server in the foreground.")
    port: int = Field(ge=1, le=65535, description="Tests wait until it answers.")


class ProjectConfig(Section):
    setup: str | None = Field(None, description="Runs once in the sandbox, for all candidates.")
    setup_timeout: float = Field(1800, gt=0, description="Seconds that `setup` may take.")
    test: str | None = Field(None, description="How tests are run here; shown to the model.")
    build: str | None = Field(None, description="Runs before any test, on every tree.")
    checks: tuple[str, ...] = Field((), description="Commands that a patch must keep passing.")
    services: tuple[Service, ...] = Field((), description="Started inside each sandbox.")
    test_seconds: float = Field(14, gt=0, description="For its own tests, on each tree.")
    notes: str = Field("", description="Guidance for the model, such as AGENTS.md.")
    protected: tuple[str, ...] = Field((), description="Globs of paths that must not change.")
    test_files: tuple[str, ...] = Field((), description="Globs of further test files.")
    source_files: tuple[str, ...] = Field((), description="Globs of source that looks like tests.")

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, values: object) -> object:
        """A list whose lines are all commented out reads as null."""
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if value is not None}
        return values
