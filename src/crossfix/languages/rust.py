"""Rust."""

from crossfix.languages.base import Grammar, LanguageRecord

_GRAMMAR = Grammar(
    "tree_sitter_rust:language",
    ("function_item",),
    'if ARMED == 1 { panic!(concat!("crossfix ", "spoiled")) }',
)
RECORDS = (LanguageRecord("Rust", (".rs",), _GRAMMAR),)
