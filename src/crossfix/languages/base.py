"""What a language's record holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from crossfix.core.listing import Listing

if TYPE_CHECKING:
    from tree_sitter import Node

CaseOutcome = Literal["pass", "skip", "fail"]


@dataclass(frozen=True)
class SourceTree:
    """A repository's starting tree, which is only read. Paths are from its top."""

    listing: Listing
    read: Callable[[str], bytes]
    """Empty for a file that is not there."""
    subfolder: str = ""
    """Where commands start."""


@dataclass(frozen=True)
class Grammar:
    """How to find a language's functions with tree-sitter, and how to make one crash."""

    loader: str
    """`module:function`, which gives the tree-sitter language."""
    functions: tuple[str, ...]
    """The types of node that have a `body` of statements."""
    crash: str
    """A statement that may open any body, and that compiles without a warning. It ends the call
    if ARMED is 1, and does nothing if it is 0. Only running it spells `crossfix spoiled`."""
    runs_on_load: bool = False
    """Whether statements may stand outside functions."""
    loader_by_suffix: Mapping[str, str] = field(default_factory=dict)

    def parse(self, source: bytes, suffix: str = "") -> "Node":
        from tree_sitter import Language, Parser

        module, _, function = self.loader_by_suffix.get(suffix, self.loader).partition(":")
        return Parser(Language(getattr(import_module(module), function)())).parse(source).root_node


@dataclass(frozen=True)
class Runner:
    """One way in which a project's tests are run, as found in its starting tree."""

    name: str
    usage: str
    """The command as a model is shown it."""
    files: Sequence[str]
    """The test files that it runs. A runner that cannot choose among tests names one file."""
    command: Callable[[Sequence[str]], str]
    """Bash that runs the tests in those files, and as few others as it can, offline and past
    any failure. Each case is reported under a name that is the same on every run and whichever
    other files run: as JUnit XML in `$JUNIT_DIR`, or in output that `read_cases` knows."""
    takes: Callable[[str], bool]
    """Whether a file, which may be new, is one that `command` can be given."""


@dataclass(frozen=True)
class LanguageRecord:
    """All that crossfix knows of one language. Only the first two fields are needed."""

    name: str
    suffixes: tuple[str, ...]
    grammar: Grammar | None = None
