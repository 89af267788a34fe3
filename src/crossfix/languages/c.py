"""C and C++, with CTest and make."""

import re
from collections.abc import Iterator
from dataclasses import replace

from crossfix.core.listing import join
from crossfix.languages import scripts
from crossfix.languages.base import (
    Artifacts,
    Case,
    CaseOutcome,
    Grammar,
    LanguageRecord,
    Probe,
    Runner,
    SourceTree,
)
from crossfix.languages.parts import FilePart, cut, statements

_C = Grammar(
    "tree_sitter_c:language",
    ("function_definition",),
    # A declaration, since old C allows no statement before one.
    "int crossfix_PLACE __attribute__((unused)) = ARMED ? (__builtin_trap(), 0) : 0;",
    loader_by_suffix={".h": "tree_sitter_cpp:language"},
)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_CTEST = """build=$(mktemp -d)
cmake -S . -B "$build" -DBUILD_TESTING=ON{options} >/dev/null || exit
MAKEFLAGS=-k cmake --build "$build" >/dev/null; built=$?
cd "$build" && ctest --output-on-failure && exit $built"""
_TEST_TARGET = (
    r"(?:[\w$(){}./]*/)?(?:run[_-]?|unit[_-]?)?tests?(?:[_/-][\w%./-]*)?|check(?:-[\w-]+)?"
    r"|[\w./-]*[_-]tests?"
)


def _runners(tree: SourceTree) -> Iterator[Runner]:
    top = join(tree.subfolder, "CMakeLists.txt")
    lists = (tree.text(path) for path in tree.paths if path.endswith("CMakeLists.txt"))
    if tree.text(top) and any(
        re.search(r"(?i)enable_testing|include\s*\(\s*CTest", t) for t in lists
    ):
        switches = re.findall(r"(?i)\boption\s*\(\s*((?:\w+_)?TEST(?:S|ING)?)\s", tree.text(top))
        script = _CTEST.format(options="".join(f" -D{name}=ON" for name in switches))
        usage = "cmake -B build && cmake --build build && ctest --test-dir build"
        yield Runner(
            "CTest", usage, [top], lambda _: script, top.__eq__, Probe("cmake", "cmake --version")
        )
        return
    path = next((join(tree.subfolder, n) for n in _MAKEFILES if tree.has(tree.subfolder, n)), "")
    rules = re.findall(r"(?m)^([\w -]+):(?!=)", tree.text(path))
    targets = {target for rule in rules for target in rule.split()}
    if target := next((name for name in ("test", "check", "tests") if name in targets), None):
        script, probe = (
            scripts.as_one_case(f"make {target}", "MAKEFLAGS=-k "),
            Probe("make", "make --version"),
        )
        yield Runner(
            "make", f"make {target}", [path], lambda _: script, path.__eq__, probe, last_resort=True
        )


def _read_cases(output: str) -> Iterator[Case]:
    number, total = 0, ""
    result = (
        r"(?m)^Test project |^ *(\d+)/(\d+) Test +#\d+: (.+?) \.*(?: +|\*\*\*)"
        r"(Passed|Skipped|Not Run \(Dis|Failed|Not Run|Exception|Timeout)"
    )
    for count, of, name, word in re.findall(result, output):
        if not count:
            number = 0 if str(number) == total else number
        elif number == 0 or (of == total and int(count) > number):  # Else a test printed it.
            number, total = int(count), of
            skipped = word in ("Skipped", "Not Run (Dis")
            yield name, "pass" if word == "Passed" else "skip" if skipped else "fail"
    if "\nTestsuite summary for " in output:  # Automake's.
        words: dict[str, CaseOutcome] = {"PASS": "pass", "SKIP": "skip", "XFAIL": "skip"}
        for word, name in re.findall(r"(?m)^(X?PASS|X?FAIL|SKIP|ERROR): (\S+)$", output):
            yield name, words.get(word, "fail")


def _makefile(data: bytes) -> FilePart:
    starts = re.finditer(rb"(?<!\\)(?<!\\\r)\n(?=[^\s#])", data)
    pieces, end = cut(data, (found.end() for found in starts))
    parts = []
    for piece in pieces:
        found = re.match(rb"\s*([^:=\n]*?) *([:+?!]*=|:)", piece)
        name = found[1] if found else piece.strip()
        if found and found[2] == b":":
            is_test = all(re.fullmatch(_TEST_TARGET.encode(), word) for word in name.split())
        else:
            is_test = bool(re.fullmatch(rb"(XFAIL_)?TESTS|check_PROGRAMS", name))
        parts.append(FilePart(name, piece, is_test))
    return FilePart("", inner=parts, end=end)


_CMAKE = statements(
    r"\w+\s*\(\s*(NAME\s+)?[^\s)]*",
    r"(?i)(add_test|set_tests_properties|enable_testing|\w+_(discover|add)_tests)\b"
    r"|set_property\s*\(\s*TEST\b"
    r"|(add_executable|add_subdirectory|target_\w+)\s*\(\s*(tests?([_-][\w-]+)?|[\w-]+[_-]tests?)[\s)]",
)
_ARTIFACTS = Artifacts(
    dependencies="vcpkg_installed subprojects/* vendor@Makefile vendor@CMakeLists.txt",
    outputs="cmake-build-* build-* builddir CMakeFiles .deps .libs autom4te.cache build-aux",
    output_marks="CMakeCache.txt build.ninja config.status",
    generated="""*.o *.a *.so *.so.* *.dylib *.dll *.lo *.la *.d *.pc *.pb.h *.pb.cc *.cmake *.m4
        CMakeCache.txt Makefile.in configure config.status config.h.in config.guess config.sub
        stamp-h1 libtool ltmain.sh install-sh missing depcomp compile test-driver""",
    compiled={".c": ".y .l .re .c.in", ".h": ".y .h.in .h.cmake", "Makefile": "Makefile.in"},
    variables="""CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH LIBRARY_PATH CPATH
        PKG_CONFIG_PATH CMAKE_PREFIX_PATH""",
    signs="lib/gcc lib/clang share/cmake-*",
)
RECORDS = (
    LanguageRecord(
        "C",
        (".c", ".h"),
        _C,
        Probe("cc", "cc --version"),
        artifacts=_ARTIFACTS,
        test_names=r"test_.*\.(c|cc|cpp)|.*_(test|tests|unittest|spec)\.(c|cc|cpp|h)",
        manifests=("CMakeLists.txt",),
        outlines={
            **dict.fromkeys((*_MAKEFILES, "Makefile.am"), _makefile),
            "CMakeLists.txt": _CMAKE,
        },
        runners=_runners,
        read_cases=_read_cases,
        missing_name=(
            r"undefined (?:reference to|symbol:) \W?([\w:]+)",
            r"error: (?:implicit declaration of function|call to undeclared function"
            r"|unknown type name|use of undeclared identifier|no member named) \W(\w+)",
            r"error: \W([\w:]+)\W (?:undeclared|was not declared|is not a member"
            r"|does not name a type|has not been declared)",
            r"error: .* has no member named \W(\w+)",
            r"fatal error: \W?([\w/-]+)\.h\w*\W? (?:No such file|file not found)",
        ),
        failure=(
            r"\.(?:c|cc|cpp|cxx|h|hh|hpp|hxx):\d+(?::\d+)?: (?:error: |Failure|FAILED|FAIL:)",
            r"Assertion .* failed|Segmentation fault",
        ),
    ),
    LanguageRecord(
        "C++",
        (".cc", ".cpp", ".cxx", ".hpp", ".hh", ".hxx"),
        replace(_C, loader="tree_sitter_cpp:language"),
        Probe("c++", "c++ --version"),
        runners=_runners,
    ),
)
