"""Failures that end a command with one clear line. A failed command or test is not one."""

STOPPED_BY_USER = 130
"""The exit code after Ctrl-C."""


class CrossfixError(Exception):
    """Its message names the cause and, where there is one, the remedy."""

    exit_code = 1


class InputError(CrossfixError):
    """Bad usage, input or configuration."""

    exit_code = 2


class MissingExtra(InputError):
    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(
            f"{purpose} needs the `{extra}` extra: "
            f'run `pip install ".[{extra}]"` in a clone of crossfix'
        )


class InfrastructureError(CrossfixError):
    """Something under the run failed. It is never scored, and `resume` carries on."""

    exit_code = 3


class SandboxError(InfrastructureError):
    """The sandbox could not start, or went away."""


class ServerError(InfrastructureError):
    """The model server refused for good, or stayed away past every retry."""


class ContextOverflow(CrossfixError):
    """The prompt does not fit the model's window; only a smaller one may follow."""


class OutOfReplies(CrossfixError):
    """A model made of recorded replies has none left for this candidate."""
