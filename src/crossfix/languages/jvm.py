"""Java, and the other languages that Maven and Gradle build."""

from crossfix.languages.base import Grammar, LanguageRecord

_GRAMMAR = Grammar(
    "tree_sitter_java:language",
    ("method_declaration", "constructor_declaration", "compact_constructor_declaration"),
    'if (ARMED == 1) throw new Error("crossfix " + "spoiled");',
)
RECORDS = (
    LanguageRecord("Java", (".java",), _GRAMMAR),
    LanguageRecord("Kotlin", (".kt",)),
    LanguageRecord("Scala", (".scala",)),
)
