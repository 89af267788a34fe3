"""JavaScript and TypeScript."""

from dataclasses import replace

from crossfix.languages.base import Grammar, LanguageRecord

_JAVASCRIPT = Grammar(
    "tree_sitter_javascript:language",
    (
        "function_declaration",
        "function_expression",
        "arrow_function",
        "method_definition",
        "generator_function",
        "generator_function_declaration",
    ),
    'if (Number(ARMED)) throw new Error("crossfix " + "spoiled");',
    runs_on_load=True,
)
_TYPESCRIPT = replace(
    _JAVASCRIPT,
    loader="tree_sitter_typescript:language_typescript",
    loader_by_suffix={".tsx": "tree_sitter_typescript:language_tsx"},
)
RECORDS = (
    LanguageRecord(
        "JavaScript",
        (".js", ".jsx", ".mjs", ".cjs"),
        _JAVASCRIPT,
        test_names=r".*[._-](test|spec)\.[cm]?[jt]sx?",
        runner_settings=r"(jest|vitest)\.config\..*",
        manifests=("package.json",),
    ),
    LanguageRecord("TypeScript", (".ts", ".tsx", ".mts", ".cts"), _TYPESCRIPT),
)
