"""Python."""

from crossfix.languages.base import Grammar, LanguageRecord

_GRAMMAR = Grammar(
    "tree_sitter_python:language",
    ("function_definition",),
    """ARMED and exec('raise BaseException("crossfix " + "spoiled")');""",
    runs_on_load=True,
)
RECORDS = (LanguageRecord("Python", (".py",), _GRAMMAR),)
