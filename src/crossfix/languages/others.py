"""Languages whose tests crossfix can tell from source, but has no runner for; and the
artifacts that belong to no one language."""

import re

from crossfix.core.listing import join
from crossfix.languages.base import Artifacts, Grammar, LanguageRecord, Probe, SourceTree, parents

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


_RUBY = Artifacts(
    dependencies="vendor/bundle vendor/cache vendor@Gemfile .bundle/ruby",
    generated="*.bundle *_pb.rb .ruby-version .ruby-gemset",
    settings={
        ".bundle/config": """BUNDLE_PATH BUNDLE_WITH BUNDLE_WITHOUT BUNDLE_DEPLOYMENT BUNDLE_FROZEN
            BUNDLE_GEMFILE"""
    },
    variables="""RBENV_ROOT RBENV_VERSION GEM_HOME GEM_PATH RUBYLIB RUBYOPT BUNDLE_PATH
        BUNDLE_GEMFILE BUNDLE_WITH BUNDLE_WITHOUT""",
    programs="ruby",
    caches="""$GEM_HOME $BUNDLE_PATH ~/.gem/ruby $XDG_DATA_HOME/gem/ruby|~/.local/share/gem/ruby
        /var/lib/gems""",
    signs="lib/ruby",
    credentials=".gemrc etc/gemrc",
    clones="""bundler/gems/*/.git cache/bundler/git/* [0-9]*/bundler/gems/*/.git
        [0-9]*/cache/bundler/git/* ruby/*/bundler/gems/*/.git ruby/*/cache/bundler/git/*""",
)
_PHP = Artifacts(
    dependencies="vendor@composer.json",
    variables="COMPOSER_HOME COMPOSER_CACHE_DIR",
    offline={"COMPOSER_DISABLE_NETWORK": "1"},
    programs="php",
    installations="""$COMPOSER_HOME/vendor|$XDG_CONFIG_HOME/composer/vendor|~/.config/composer/vendor
        ~/.composer/vendor""",
    build_caches="$COMPOSER_CACHE_DIR/files|$COMPOSER_HOME/cache/files"
    "|$XDG_CACHE_HOME/composer/files|~/.cache/composer/files",
    homes="$COMPOSER_HOME $COMPOSER_CACHE_DIR",
    etc="php php.ini php.d",
    credentials="auth.json",
)
_CSHARP = Artifacts(
    dependencies="packages@*.sln",
    outputs="bin@*.*proj obj@*.*proj",
    variables="DOTNET_ROOT NUGET_PACKAGES",
    programs="dotnet",
    installations="$DOTNET_ROOT",
    caches="$NUGET_PACKAGES|~/.nuget/packages",
    env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"},
    etc="dotnet",
    credentials="corefx/cryptography/ NuGet.Config",
)
_MISE = Artifacts(
    programs="mise",
    installations="$MISE_DATA_DIR|$XDG_DATA_HOME/mise|~/.local/share/mise",
    tables={"$XDG_CONFIG_HOME/mise/config.toml|~/.config/mise/config.toml": "tools"},
    env={"MISE_TRUSTED_CONFIG_PATHS": "{repo}"},
)
_ANY_LANGUAGE = Artifacts(
    dependencies="third_party third-party 3rdparty deps Pods@Podfile",
    outputs="build _build dist generated _generated __generated__ gen .dart_tool",
    generated="*.lock *.mo *.gen.* *.generated.* .tool-versions",
    variables="""USER LOGNAME LANG LANGUAGE TZ LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY
        LC_NUMERIC LC_TIME PATH XDG_CACHE_HOME XDG_DATA_HOME XDG_CONFIG_HOME ASDF_DIR ASDF_DATA_DIR
        ASDF_*_VERSION MISE_DATA_DIR MISE_ENV MISE_*_VERSION OMP_NUM_THREADS MKL_NUM_THREADS
        OPENBLAS_NUM_THREADS OPENBLAS_CORETYPE""",
    installations="~/.tool-versions",
    homes="$XDG_CACHE_HOME $XDG_DATA_HOME $XDG_CONFIG_HOME",
    etc="perl",
    credentials=".env .netrc .git-credentials",
    clones=".git plugins/*/.git",
)
SHARED_ARTIFACTS = (_MISE, _ANY_LANGUAGE)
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
        artifacts=_RUBY,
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
        artifacts=_PHP,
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
        artifacts=_CSHARP,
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
