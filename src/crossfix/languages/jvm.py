"""Java, and the other languages that Maven and Gradle build."""

from crossfix.languages.base import Grammar, LanguageRecord

_GRAMMAR = Grammar(
    "tree_sitter_java:language",
    ("method_declaration", "constructor_declaration", "compact_constructor_declaration"),
    'if (ARMED == 1) throw new Error("crossfix " + "spoiled");',
)
RECORDS = (
    LanguageRecord(
        "Java",
        (".java",),
        _GRAMMAR,
        test_names=r"(.*[a-z0-9](Test|Tests|IT)|Test[A-Z].*)\.(java|kt|scala|groovy)",
        is_test=lambda path, tree: (
            True if "src/test/" in path else False if "src/main/" in path else None
        ),
    ),
    LanguageRecord("Kotlin", (".kt",)),
    LanguageRecord("Scala", (".scala",)),
)
