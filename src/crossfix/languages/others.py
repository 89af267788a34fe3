"""Languages whose tests crossfix can tell from source, but has no runner for."""

from crossfix.languages.base import Grammar, LanguageRecord

_SHELL = Grammar(
    "tree_sitter_bash:language",
    ("function_definition",),
    '[ ARMED = 0 ] || { echo crossfix "spoiled" >&2; exit 97; };',
    runs_on_load=True,
)
RECORDS = (LanguageRecord("shell", (".sh", ".bash"), _SHELL),)
