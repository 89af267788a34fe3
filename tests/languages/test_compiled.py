"""Go, Cargo, Maven, Gradle, CTest and make, for real."""

from pathlib import Path

from crossfix.languages import missing_names
from tests import needs
from tests.languages.projects import TOOLS, installed, project


@needs.program("go")
async def test_go(tmp_path):
    tests = """package a
import ("fmt"; "testing")
func TestGood(t *testing.T) { fmt.Println("--- FAIL: TestFake (0.00s)") }
func TestParts(t *testing.T) { t.Run("one", func(t *testing.T) { t.Error("got \\"<1>\\"") }) }
func TestLater(t *testing.T) { t.Skip() }
"""
    files = {
        "go.mod": "module m\ngo 1.20\n",
        "a/a_test.go": tests,
        "0/b_test.go": "package b\nvar _ = Total\n",
    }
    async with project(tmp_path, files) as it:
        ran, script = await it.test(), await it.script("go test ./a")
        lacking = await it.script("go test ./0")
    expected = {
        "m/a::TestGood": "pass",
        "m/a::TestParts": "fail",
        "m/a::TestParts/one": "fail",
        "m/a::TestLater": "skip",
    }
    assert (ran.code, ran.cases, script.code, script.cases) == (1, expected, 1, expected), (
        ran.output
    )
    assert 'got "<1>"' in script.output
    assert "TestGood" not in script.output
    assert (missing_names(lacking.output), missing_names(ran.output)) == ({"Total"}, set())


@needs.program("cargo")
async def test_cargo(tmp_path):
    library = """/// ```
/// assert_eq!(a::two(), 2);
/// ```
pub fn two() -> u8 { 2 }
#[cfg(test)]
mod tests {
    #[test] fn good() {}
    #[test] fn bad() { println!("test fake ... ok"); panic!() }
    #[test] #[ignore = "slow"] fn later() {}
}
"""
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n',
        "a/src/lib.rs": library,
        "b/src/lib.rs": "",
    }
    for crate in "ab":
        files[f"{crate}/Cargo.toml"] = (
            f'[package]\nname = "{crate}"\nversion = "0.1.0"\nedition = "2021"\n'
        )
        files[f"{crate}/tests/it.rs"] = "#[test] fn works() {}"
    files["b/tests/broken.rs"] = "#[test] fn lacks() { b::total(); }"
    async with project(tmp_path, files) as it:
        ran, script = await it.test(), await it.script("cargo test -p a --lib")
        lacking = await it.test("b/tests/broken.rs")
    units = {"tests::good": "pass", "tests::bad": "fail", "tests::later": "skip"}
    assert ran.code == 1
    assert ran.cases == {f"a/src/lib.rs::{name}": outcome for name, outcome in units.items()} | {
        "a/tests/it.rs::works": "pass",
        "b/tests/it.rs::works": "pass",
        "a (doc)::a/src/lib.rs - two": "pass",
    }, ran.output
    assert script.cases == {f"a/src/lib.rs::{name}": outcome for name, outcome in units.items()}
    assert (missing_names(lacking.output), missing_names(ran.output)) == ({"total"}, set())


JAVA = """package shop;
import org.junit.jupiter.api.*;
class NAME {
    @Test void good() {}
    @Test void bad() { Assertions.fail(); }
    @Nested class Inner { @Test void deep() {} }
}
"""
CLASSES = {
    f"{module}/src/test/java/shop/{name}.java": JAVA.replace("NAME", name)
    for module, name in (("a", "CartTest"), ("a", "LeftTest"), ("b", "TillTest"))
}
CHOSEN = [path for path in CLASSES if "Left" not in path]


def java_cases(*classes, brackets=""):
    cases = {"::good": "pass", "::bad": "fail", "$Inner::deep": "pass"}
    return {
        f"shop.{name}{case}{brackets}": outcome
        for name in classes
        for case, outcome in cases.items()
    }


@needs.program("mvn")
@installed("tracing/junit")
async def test_maven(tmp_path):
    pom = (Path(__file__).parents[1] / "tracing/programs/maven/pom.xml").read_text()
    modules = "<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>"
    files = CLASSES | {"pom.xml": pom.replace("<properties>", f"{modules}<properties>")}
    files |= {
        f"{name}/pom.xml": pom.replace("<artifactId>shop", f"<artifactId>{name}") for name in "ab"
    }
    async with project(tmp_path, files) as it:
        ran, script = await it.test(*CHOSEN), await it.script("mvn -o -q test -pl b")
        lacking = await it.test(
            CHOSEN[0], changes={CHOSEN[0]: "class CartTest { int a = total(); }"}
        )
    assert (ran.code, ran.cases) == (1, java_cases("CartTest", "TillTest")), ran.output
    assert (script.code, script.cases) == (1, java_cases("TillTest"))
    assert (missing_names(lacking.output), missing_names(ran.output)) == ({"total"}, set())


@installed("tracing/gradle", "tracing/junit")
async def test_gradle(tmp_path, monkeypatch):
    gradle, jars = TOOLS / "tracing/gradle", TOOLS / "tracing/junit"
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(gradle))
    build = f"plugins {{ id 'java' }}\ndependencies {{ testImplementation fileTree('{jars}') }}\ntest {{ useJUnitPlatform() }}\n"
    files = CLASSES | {
        "settings.gradle": "include 'a', 'b'\n",
        "a/build.gradle": build,
        "b/build.gradle": build,
    }
    async with project(tmp_path, files, programs=[gradle / "bin"], mounts=[gradle, jars]) as it:
        ran = await it.test(*CHOSEN)
    assert (ran.code, ran.cases) == (1, java_cases("CartTest", "TillTest", brackets="()")), (
        ran.output
    )


@needs.program("cmake", "cc", "make")
async def test_ctest(tmp_path):
    lists = 'project(p C)\noption(P_TESTS "" OFF)\nenable_testing()\nif(P_TESTS)\n'
    lists += "".join(
        f"add_executable({n} {n}.c)\nadd_test(NAME {n} COMMAND {n})\n"
        for n in ("broken", "bad", "good")
    )
    files = {
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.10)\n{lists}endif()\n",
        "broken.c": "int total(void); int main(void) { return total(); }",
        "bad.c": '#include <stdio.h>\nint main(void) { return puts("1/1 Test #1: fake ....   Passed"); }',
        "good.c": "int main(void) { return 0; }",
    }
    async with project(tmp_path, files) as it:
        ran = await it.test()
    assert ran.code != 0
    assert ran.cases == {"broken": "fail", "bad": "fail", "good": "pass"}, ran.output


@needs.program("cc", "make")
async def test_make(tmp_path):
    files = {"Makefile": "check:\n\tcc t.c && ./a.out\n", "t.c": "int main(void) { return 0; }"}
    async with project(tmp_path, files) as it:
        ran = await it.test()
        lacking = await it.test(changes={"t.c": "int main(void) { return total(); }"})
    assert (ran.code, ran.cases, lacking.cases) == (
        0,
        {"make check": "pass"},
        {"make check": "fail"},
    )
    assert missing_names(lacking.output) == {"total"}
