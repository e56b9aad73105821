"""jshell transcripts and scrapbook pages, to classes that pass under the real JUnit.

A JVM is slow to start, so each transcript here contains many cases.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from shortlist.extract.java import from_test, scrapbook, terminal_parser, toolchain
from shortlist.extract.model import ExtractionOptions
from shortlist.model.errors import ShortlistError
from tests.extract.helpers import (
    read_file,
    require_programs,
    run_extract,
    start_repl,
    write_file,
)

pytestmark = require_programs("javac")

CART_SOURCE = """
package shop;

public class Cart {
    private final java.util.List<Integer> items = new java.util.ArrayList<>();

    public void add(int price) {
        if (price < 0) throw new IllegalArgumentException("price is negative");
        items.add(price);
    }

    public java.util.List<Integer> items() { return items; }
    public int total() { return items.stream().mapToInt(price -> price).sum(); }
    public double fee() { return total() / 7.0; }
}
"""
CART_TRANSCRIPT = """
jshell> import shop.*
jshell> var cart = new Cart()
cart ==> shop.Cart@1a2b3c4d
jshell> cart.add(4)
jshell> cart.fee()
$4 ==> 0.5714285714285714
jshell> cart.totl()
|  Error:
|  cannot find symbol
jshell> cart.add(-1)
|  Exception java.lang.IllegalArgumentException: price is negative
|        at Cart.add (Cart.java:7)
jshell> cart.items()
$6 ==> [4]
jshell> $6.add(3)
$7 ==> true
jshell> cart.total()
$8 ==> 7
"""
# Code that is valid with jshell's fields, but not with a method's local variables.
SCOPE_TRANSCRIPT = """
jshell> int x = 5, y = 6
x ==> 5
y ==> 6
jshell> int plus(int n) {
   ...>     return n + x;
   ...> }
|  created method plus(int)
jshell> x += 5
$12 ==> 10
jshell> plus(1)
$13 ==> 11
jshell> for (int y2 = 0, x = 0; y2 < 2; y2++) System.out.println(x + y2 + y)
6
7
jshell> switch (y) { case 6: System.out.print("six"); }
six
jshell> int n = 1
n ==> 1
jshell> IntSupplier twice = () -> 2 * n
twice ==> $Lambda$20/0x0000000800c0a000@27d6c5e0
jshell> n = 4
n ==> 4
jshell> twice.getAsInt()
$18 ==> 8
jshell> String word = "a".repeat(2)
word ==> "aa"
jshell> int size = word.length()
size ==> 2
jshell> long word = size * 3L
word ==> 6
jshell> word--
$22 ==> 6
jshell> 10 / (word - 5)
|  Exception java.lang.ArithmeticException: / by zero
jshell> record Point(int x, int y) {}
|  created record Point
jshell> Map.of("a", new Point(y, 1)).get("a")
$25 ==> Point[x=6, y=1]
jshell> Map.of("a", 1).get("a")
$26 ==> 1
jshell> new double[] {0.5}.clone()
$27 ==> double[1] { 0.5 }
"""
JSHELL_PROMPT = r"(jshell|\.\.\.)> "
FAST_STARTUP_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@pytest.fixture(autouse=True)
def isolated_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("CLASSPATH", raising=False)


def run_javac(*arguments: str) -> None:
    subprocess.run(
        ["javac", *(f"-J{flag}" for flag in FAST_STARTUP_FLAGS), "-encoding", "UTF-8", *arguments],
        check=True,
    )


def compile_cart(source: str = CART_SOURCE, output_directory: str = "target/classes") -> None:
    run_javac("-d", output_directory, str(write_file("src/main/java/shop/Cart.java", source)))


def run_junit(name: str) -> str:
    command = [
        "java",
        *FAST_STARTUP_FLAGS,
        "-jar",
        toolchain.find_junit_jar(ExtractionOptions(Path.cwd())),
        "-cp",
        "target/classes",
        "-c",
        name,
    ]
    return subprocess.run(command, capture_output=True, text=True).stdout


def parse_transcript(text: str):
    return terminal_parser.parse_lines(text.split("\n"), ExtractionOptions(Path()))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "$3 ==> 2\n|  created scratch variable $3 : int",
            {"value": "2", "label": "$3", "printed": ""},
        ),
        ("hi\nthere$3 ==> a\nb\n\nAnd so, x ==> y.", {"printed": "hi\nthere", "value": "a\nb"}),
        ("|  Warning:\n|  unchecked call\nx ==> []", {"printed": "", "value": "[]", "error": None}),
        (
            "|  java.io.IOException thrown: full\n|    at (#1:1)",
            {"error": "java.io.IOException", "message": "full"},
        ),
        (
            "hi\n|  Exception REPL.$JShell$11$Oops\n|    at (#1:1)",
            {"error": "REPL.$JShell$11$Oops", "printed": "hi"},
        ),
        ("|  attempted to call method f() which cannot be invoked", {"error": "CompileError"}),
    ],
)
def test_output_styles(output, expected):
    (entry,) = parse_transcript(f"|  Welcome to JShell\njshell> f(1,\n   ...> 2)\n{output}")
    assert entry.source == "f(1,\n2)"
    assert {key: getattr(entry, key) for key in expected} == expected


def test_unmarked_continuations_timestamps_and_rerun_commands():
    first, second = parse_transcript(
        '[09:15:00] jshell> if (x) {\n  f("}");\n}\nhi\n[09:17:00] jshell> /!\nf(1)\n$2 ==> 1'
    )
    assert (first.source, first.printed) == ('if (x) {\n  f("}");\n}', "hi")
    assert (second.source, second.value, second.time - first.time) == ("f(1)", "1", 120)


def test_a_scrapbook_result_is_distinguished_from_a_cast():
    page = [
        "int n = (int) 3.7;",
        "(long) n(long) 3",
        '"(int) 1".trim()',
        "\t (java.lang.String) (int) 1",
        "(char) 97",
        "(char) a",
        "m cannot be resolved to a variable",
        "m + 1",
        'return Map.of().get("a");null',
    ]
    assert [(entry.source, entry.value, entry.error) for entry in scrapbook.parse_page(page)] == [
        ("int n = (int) 3.7;\n(long) n", "3", None),
        ('"(int) 1".trim()', "(int) 1", None),
        ("(char) 97", "a", None),
        ("m + 1", None, "CompileError"),
        ('Map.of().get("a");', "null", None),
    ]


def test_transcript_becomes_nested_classes_that_detect_a_mutant():
    compile_cart()
    file = "src/test/java/shop/CartTest.java"
    result = run_extract(CART_TRANSCRIPT + SCOPE_TRANSCRIPT, "-o", file)
    assert re.findall(r"dropped `(.*?)`", result.stderr) == ["cart.totl()"]
    text = read_file(file)
    for expected in [
        "package shop;",
        "@Nested\n    class WithCart {\n        Cart cart;\n\n        @BeforeEach\n",
        "assertEquals(0.5714285714285714, cart.fee(), 1e-10);",
        "assertThrows(IllegalArgumentException.class, () -> cart.add(-1));",
        'assertEquals("price is negative", error.getMessage());',
        "assertTrue(result.add(3));\n            assertEquals(7, cart.total());",
        "assertEquals(11, plus(1));",
        "assertEquals(8, twice.getAsInt());",
        "assertEquals(6L, word2--);",
        r'assertEquals("6\n7\n", output.text());',
    ]:
        assert expected in text
    run_javac(
        "-d",
        "target/classes",
        "-cp",
        f"target/classes{os.pathsep}{toolchain.find_junit_jar(ExtractionOptions(Path.cwd()))}",
        file,
    )
    count = re.search(r"wrote (\d+)", result.stderr)[1]
    assert f" {count} tests successful" in run_junit("shop.CartTest")
    compile_cart(CART_SOURCE.replace("7.0", "8.0"))
    assert " 1 tests failed" in run_junit("shop.CartTest")
    assert from_test.load_snippets(f"{file}#WithCart.addThrowsIllegalArgumentException")[0][
        -3:
    ] == [
        "cart = new Cart();",
        "cart.add(4);",
        "try { cart.add(-1); } catch (Throwable expected) {}",
    ]


def test_jexample_passes_fixtures_and_jshell_opens_on_one():
    compile_cart(output_directory="out")
    result = run_extract(
        CART_TRANSCRIPT + SCOPE_TRANSCRIPT,
        "--to",
        "jexample",
        "--class-path",
        "out",
        "-o",
        "CartTest.java",
    )
    assert re.findall(r"dropped `(.*?)`", result.stderr) == ["cart.totl()"]
    text = read_file("CartTest.java")
    assert (
        "@RunWith(JExample.class)\n@Injection(InjectionPolicy.RERUN)\npublic class CartTest {"
        in text
    )
    methods = re.findall(
        r'@Test\n(?:    @Given\("#(\w+)"\)\n)?    public (.+) (\w+)\((.*?) ?\w*\) throws', text
    )
    assert len(methods) == text.count("@Test\n")
    returns = {name: kind for _, kind, name, _ in methods}
    assert all(parameter == returns.get(producer, "") for producer, _, _, parameter in methods)
    assert {name: producer for producer, _, name, _ in methods}["addTotal"] == "items"
    assert "@Before" not in text

    terminal = start_repl(
        "--from", "CartTest.java#addTotal", "--class-path", "out", prompt=JSHELL_PROMPT
    )
    assert "the test returns `cart`" in terminal.startup_output
    assert "Error" not in terminal.startup_output
    lines = [
        "int a = 1, b = 2",
        "cart.add(a + b)",
        "cart.totl()",
        'System.out.println("is " + cart.total())',
    ]
    assert "is 10" in terminal.send_lines(*lines)
    assert "dropped `cart.totl()`: a typo" in terminal.exit_with("/exit")
    text = read_file("ReplTest.java")
    assert "result.add(3);" in text
    assert r'assertEquals("is 10\n", output.text());' in text


def test_a_scrapbook_page_is_clustered():
    page = """
        Stack<String> stack = new Stack<>();
        stack.push("a");
        stack.peek()
        (java.lang.String) a
        stack.size()(int) 1
        "a,b".split(",")
        (java.lang.String[]) [a, b]
        stack.clear()(No explicit return value)
        stack.pop()
        An exception occurred during evaluation: java.util.EmptyStackException
        """
    result = run_extract(page, name="page.jpage")
    assert "wrote 4 passing tests" in result.stderr
    for expected in [
        "class WithStack",
        'assertEquals("a", stack.peek());',
        'assertArrayEquals(new String[] {"a", "b"}',
    ]:
        assert expected in result.stdout
    assert re.search(r"stack.clear\(\);\s+assertThrows\(EmptyStackException.class", result.stdout)


def test_varying_values_mismatches_and_side_effects_are_not_asserted(tmp_path):
    protected_path = write_file(str(tmp_path / "protected"), "mine")
    write_file("data.txt", "abc")
    result = run_extract(
        f"""
        jshell> new Object()
        $1 ==> java.lang.Object@6e8cf4c6
        jshell> java.time.LocalDate.now()
        $2 ==> 2020-01-01
        jshell> Math.random()
        $3 ==> 0.5
        jshell> "ab".repeat(900)
        $4 ==> "abab ... abab"
        jshell> Math.abs(-1)
        $5 ==> 2
        jshell> List.of(1).newInJdk99()
        $6 ==> 1
        jshell> new File("{protected_path}").delete()
        $7 ==> true
        jshell> Files.writeString(Path.of("data.txt"), "x")
        $8 ==> data.txt
        jshell> new ProcessBuilder("true").start().waitFor()
        $9 ==> 0
        jshell> new ServerSocket(0, 1, InetAddress.getLoopbackAddress()).isBound()
        $10 ==> true
        jshell> System.getenv("HOME").length()
        $11 ==> 5
        jshell> Files.readString(Path.of("data.txt"))
        $12 ==> "abc"
        jshell> Files.size(Files.writeString(Files.createTempFile("a", "b"), "abcd"))
        $13 ==> 4
        jshell> System.setProperty("shop", "open")
        $14 ==> null
        jshell> System.getProperty("shop")
        $15 ==> "open"
        """
    )
    for expected in [
        r'new Object().toString().matches("java\\.lang\\.Object@[0-9a-f]+")',
        "assertInstanceOf(LocalDate.class, ",
        '"ab".repeat(900).matches("(?s)abab.*abab")',
        'assertEquals("abc", Files.readString(',
        "assertEquals(4L, Files.size(",
        "System.setProperties(savedProperties);",
    ]:
        assert expected in result.stdout
    reasons = dict(re.findall(r"line (\d+): .*?`: (.*)", result.stderr))
    expected = [
        "varies",
        "truncates its output",
        "shows `2`, but replay gives `1`",
        "doesn't compile with JDK",
        "--allow files",
        "--allow files",
        "--allow processes",
        "--allow network",
        "variable HOME",
    ]
    assert len(reasons) == len(expected), reasons
    assert all(part in reason for part, reason in zip(expected, reasons.values(), strict=True)), (
        reasons
    )
    assert (read_file(protected_path), read_file("data.txt")) == ("mine", "abc")


def test_a_missing_jdk_or_a_bad_name_is_rejected(monkeypatch, tmp_path):
    assert (
        "a Java class is named after its file"
        in run_extract("jshell> 1 + 1", "-o", "my-test.java").stderr
    )
    write_file("ATest.java", "class ATest { @Test void one() {} @Test void two() {} }")
    with pytest.raises(ShortlistError, match=r"names 0 tests.* from: one, two"):
        from_test.load_snippets("ATest.java#three")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    result = run_extract("jshell> 1 + 1")
    assert result.exit_code == 2
    assert "javac is not on the PATH: install a JDK" in result.stderr
