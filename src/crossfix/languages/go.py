"""Go."""

from crossfix.languages.base import Grammar, LanguageRecord

_GRAMMAR = Grammar(
    "tree_sitter_go:language",
    ("function_declaration", "method_declaration", "func_literal"),
    'if ARMED == 1 { panic("crossfix " + "spoiled") };',
)
RECORDS = (LanguageRecord("Go", (".go",), _GRAMMAR),)
