"""Languages whose tests crossfix can tell from source, but has no runner for."""

import re

from crossfix.core.listing import join
from crossfix.languages.base import Grammar, LanguageRecord, Probe, SourceTree, parents

_SHELL = Grammar(
    "tree_sitter_bash:language",
    ("function_definition",),
    '[ ARMED = 0 ] || { echo crossfix "spoiled" >&2; exit 97; };',
    runs_on_load=True,
)


def _in_test_project(path: str, tree: SourceTree) -> bool | None:
    """.NET keeps tests in a project of their own, such as `Shop.Tests`."""
    for folder in parents(path):
        for name in (
            tree.listing.children.get(folder, ()) if path.endswith((".cs", ".csproj")) else ()
        ):
            if (
                name.endswith(".csproj")
                and "Microsoft.NET.Test.Sdk" in tree.text(join(folder, name))
                and folder
            ):
                return True
    return True if re.search(r"(^|/)[\w.]+\.(\w*Tests?|Specs)/", path) else None


RECORDS = (
    LanguageRecord(
        "shell",
        (".sh", ".bash"),
        _SHELL,
        Probe("bash", "bash --version"),
        test_names=r"test_.*\.sh|.*_(test|tests|unittest|spec)\.sh|.*\.bats",
        missing_name=(r": line \d+: ([\w.-]+): command not found",),
    ),
    LanguageRecord(
        "Ruby",
        (".rb",),
        probe=Probe("ruby", "ruby --version"),
        test_names=r"test_.*\.rb|.*_(test|tests|spec)\.rb",
        runner_settings=r"\.rspec|(spec|rails|test)_helper\.rb",
        manifests=("Gemfile",),
        usages={".rspec": "bundle exec rspec PATH"},
        missing_name=(
            r"undefined (?:local variable or )?method [`'](\w+)[?!=]?' for (?!nil)",
            r"uninitialized constant ([\w:]+)",
            r"unknown keyword: :?(\w+)",
        ),
        failure=(r"^\s+expected(?::| .* to )|^Expected:? |for nil\b",),
    ),
    LanguageRecord(
        "PHP",
        (".php",),
        probe=Probe("php", "php --version"),
        test_names=r".*[a-z0-9]Tests?\.php|.*\.phpt",
        runner_settings=r"phpunit(\.dist)?\.xml(\.dist)?",
        manifests=("composer.json",),
        usages=dict.fromkeys(("phpunit.xml", "phpunit.xml.dist"), "vendor/bin/phpunit PATH"),
        missing_name=(
            r"Call to undefined (?:function|method) ([\w:\\]+)",
            r"""Error: Class ["']([\w\\]+)["'] not found""",
            r"Unknown named parameter \$(\w+)",
        ),
        failure=(r"^Failed asserting ",),
    ),
    LanguageRecord(
        "C#",
        (".cs",),
        probe=Probe("dotnet", "dotnet --version"),
        test_names=r".*[a-z0-9]Tests?\.cs",
        runner_settings=r".*\.runsettings|xunit\.runner\.json",
        is_test=_in_test_project,
        missing_name=(
            r"error CS0(?:103|246|234): The (?:type or namespace )?name '(\w+)",
            r"error CS(?:1061|0117): .*? a definition for '(\w+)'",
            r"error CS1739: .* a parameter named '(\w+)'",
        ),
        failure=(r"error CS\d+|^\s*Assert\.\w+(?:\(\))? [Ff]ail",),
    ),
    LanguageRecord("Swift", (".swift",), test_names=r".*[a-z0-9]Tests?\.swift"),
    LanguageRecord("Lua", (".lua",), test_names=r"test_.*\.lua|.*_(test|spec)\.lua"),
    LanguageRecord("Elixir", (".ex", ".exs"), test_names=r".*_test\.exs"),
    LanguageRecord("Dart", (".dart",), test_names=r".*_test\.dart"),
    LanguageRecord("Perl", (".pl", ".pm"), test_names=r".*\.t"),
    LanguageRecord("Haskell", (".hs",)),
    LanguageRecord("OCaml", (".ml",)),
    LanguageRecord("Zig", (".zig",)),
)
