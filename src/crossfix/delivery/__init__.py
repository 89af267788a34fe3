"""Delivers a patch: to the working tree, to a branch, or as a draft pull request.

`delivery.plan` does the work. Here is only what is cheap to import: what the user asked to have
done with a patch, and what came of it.
"""

from dataclasses import dataclass, field
from pathlib import Path

from crossfix.core.errors import CrossfixError, InputError


@dataclass(frozen=True)
class DeliveryOptions:
    """Where the user asked a patch to go. It is false if nowhere."""

    apply: bool = False
    branch: str | None = None
    pr: bool = False
    remote: str | None = None
    base: str | None = None

    def __post_init__(self) -> None:
        if (self.remote or self.base) and not self.pr:
            raise InputError("--remote and --base say where a pull request goes: add --pr")

    def __bool__(self) -> bool:
        return self.apply or self.pr or self.branch is not None


@dataclass
class Delivery:
    """What was done with a run's patch, and to which checkout."""

    candidate: str | None = None
    verified: bool = False
    applied: bool = False
    files: list[str] = field(default_factory=list)
    """Those written in the working tree: none, if the patch was there already."""
    branch: str | None = None
    pull_request: str | None = None
    run: str | None = None
    checkout: str | None = None
    undone: bool = False
    """Whether `files` were restored, and not patched."""


class Obstacle(CrossfixError):
    """The patch does not fit where it should go."""


class DeliveryError(CrossfixError):
    """The patch could not be delivered in every way that was asked. It is still in `run`."""

    def __init__(self, message: str, run: Path, done: Delivery) -> None:
        super().__init__(message)
        self.run = run
        self.done = done
