"""What a model would spend its first turns finding: the layout, languages and test runner."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

from crossfix.core.files import read_beneath
from crossfix.core.text import printable, some

LANGUAGES = {
    "py": "Python", "java": "Java", "kt": "Kotlin", "scala": "Scala", "go": "Go", "rs": "Rust",
    "js": "JavaScript", "jsx": "JavaScript", "mjs": "JavaScript", "cjs": "JavaScript",
    "ts": "TypeScript", "tsx": "TypeScript", "c": "C", "cc": "C++", "cpp": "C++", "cxx": "C++",
    "cs": "C#", "rb": "Ruby", "php": "PHP", "swift": "Swift", "sh": "shell", "lua": "Lua",
    "ex": "Elixir", "hs": "Haskell", "ml": "OCaml", "pl": "Perl", "dart": "Dart", "zig": "Zig",
}  # fmt: skip
PYTEST = 'python -m pytest -q --tb=short PATH --junitxml="$JUNIT_DIR/report.xml"'
RUNNERS = (
    # A file, text that it must hold, and the command.
    ("tests/runtests.py", "django", "python tests/runtests.py --parallel 1 LABEL"),
    ("conftest.py", "", PYTEST),
    ("tests/conftest.py", "", PYTEST),
    ("pytest.ini", "", PYTEST),
    ("pyproject.toml", "pytest", PYTEST),
    ("setup.cfg", "pytest", PYTEST),
    ("tox.ini", "pytest", PYTEST),
    ("manage.py", "django", "python manage.py test LABEL"),
    ("pom.xml", "", "mvn -o -q test -Dtest=CLASS"),
    ("gradlew", "", "./gradlew --offline test --tests CLASS"),
    ("build.gradle", "", "gradle --offline test --tests CLASS"),
    ("go.mod", "", "go test ./PACKAGE -run NAME"),
    ("Cargo.toml", "", "cargo test --offline NAME"),
    ("CMakeLists.txt", "test", "cmake -B build && cmake --build build && ctest --test-dir build"),
    (".rspec", "", "bundle exec rspec PATH"),
    ("composer.json", "phpunit", "vendor/bin/phpunit PATH"),
    ("Makefile", "\ntest:", "make test"),
    ("Makefile", "\ncheck:", "make check"),
)
SHOWN_FOLDERS, SHOWN_FILES, SHOWN_INSIDE, LONGEST_NAME = 12, 12, 24, 40


def languages_of(paths: list[str]) -> Counter[str]:
    endings = Counter(path.rpartition(".")[2] for path in paths)
    languages = Counter[str]()
    for ending, language in LANGUAGES.items():
        languages[language] += endings[ending]
    return +languages


def describe(top: Path, subfolder: str, paths: list[str]) -> str:
    lines = []
    if subfolder:
        paths = [path[len(subfolder) + 1 :] for path in paths if path.startswith(f"{subfolder}/")]
        lines.append(f"Commands start in `{subfolder}`, a subfolder of a larger repository.")
    languages = languages_of(paths).most_common(4)
    if languages:
        lines.append("Files: " + ", ".join(f"{count:,} {name}" for name, count in languages))
    lines += _layout(paths)
    if runner := _runner(top / subfolder, paths):
        lines.append(f"Tests seem to run with: {runner}")
    return printable("\n".join(lines))


def _layout(paths: list[str]) -> list[str]:
    visible = [path for path in paths if not path.startswith(".")]
    folders = Counter(path.partition("/")[0] for path in visible if "/" in path)
    files = sorted((path for path in visible if "/" not in path), key=lambda n: (n[0].isupper(), n))
    counted = [f"{name}/ ({count:,})" for name, count in folders.most_common()]
    lines = [
        f"Root: {_some(counted, SHOWN_FOLDERS)} {_some(files, SHOWN_FILES)}".replace("  ", " ")
    ]
    code = [path for path in visible if "/" in path and path.rpartition(".")[2] in LANGUAGES]
    source = [path for path in code if not path.startswith(("test", "doc", "example"))]
    if source:
        main = Counter(path.partition("/")[0] for path in source).most_common(1)[0][0]
        lines.append(_inside(main, [path for path in source if path.startswith(f"{main}/")]))
    return lines


def _inside(folder: str, paths: list[str]) -> str:
    """The first level that branches, so that `src/main/java/org` is passed through."""
    parts = (path[len(folder) + 1 :].partition("/") for path in paths)
    names = Counter(name + slash for name, slash, _ in parts)
    name, count = names.most_common(1)[0]
    if name.endswith("/") and (count == len(paths) or name == "main/"):
        inner = f"{folder}/{name}"
        return _inside(inner[:-1], [path for path in paths if path.startswith(inner)])
    return f"{folder}/: {_some([name for name, _ in names.most_common()], SHOWN_INSIDE)}"


def _some(names: list[str], most: int) -> str:
    return some([name[:LONGEST_NAME] for name in names], most, " ")


def _runner(root: Path, paths: list[str]) -> str | None:
    for name, needed, command in RUNNERS:
        text = read_beneath(root, name, 2**20)
        if text is not None and needed.encode() in text:
            return command
    with suppress(ValueError, KeyError, TypeError):
        script = json.loads(read_beneath(root, "package.json", 2**20) or b"")["scripts"]["test"]
        return f"npm test, which is `{str(script)[:200]}`"
    tests = (path for path in paths if path.endswith(".py") and "test_" in path)
    if example := next(tests, None):
        uses_unittest = b"unittest" in (read_beneath(root, example, 2**16) or b"")
        return f"python -m unittest {example}" if uses_unittest else PYTEST
    return None
