"""C and C++."""

from dataclasses import replace

from crossfix.languages.base import Grammar, LanguageRecord

_C = Grammar(
    "tree_sitter_c:language",
    ("function_definition",),
    # A declaration, since old C allows no statement before one.
    "int crossfix_ __attribute__((unused)) = ARMED ? (__builtin_trap(), 0) : 0;",
    loader_by_suffix={".h": "tree_sitter_cpp:language"},
)
RECORDS = (
    LanguageRecord("C", (".c", ".h"), _C),
    LanguageRecord(
        "C++", (".cc", ".cpp", ".cxx", ".hpp"), replace(_C, loader="tree_sitter_cpp:language")
    ),
)
