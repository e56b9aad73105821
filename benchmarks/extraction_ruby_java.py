"""Measure Ruby and Java extraction: ``python benchmarks/extraction_ruby_java.py``.

By default: the time to extract 50 statements, and how many mutants the suite detects. Needs an idle
machine. With ``--transcripts FILE...``: the outcome for each file, and whether its suite passes in
a separate run of RSpec or JUnit.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from shortlist.extract.java import toolchain
from shortlist.extract.loader import load_transcript
from shortlist.extract.model import ExtractionOptions

TARGET_SECONDS = {"ruby": 3, "java": 10}
SUITE_FILES = {"ruby": "shop_spec.rb", "java": "ShopTest.java"}
SOURCES = {
    "ruby": (
        "lib/cart.rb",
        """class Cart
          def initialize(price) = @items = [price]
          def add(price) = price < 0 ? raise(ArgumentError, "negative") : @items.push(price).size
          def total = @items.sum
          def fee = total * 0.25
          def receipt = puts("items: #{@items}")
        end""",
    ),
    "java": (
        "Cart.java",
        """package shop;
        public class Cart {
            private final java.util.List<Integer> items = new java.util.ArrayList<>();
            public Cart(int price) { items.add(price); }
            public int add(int price) {
                if (price < 0) throw new IllegalArgumentException("negative");
                items.add(price);
                return items.size();
            }
            public int total() { return items.stream().reduce(0, Integer::sum); }
            public double fee() { return total() * 0.25; }
            public void receipt() { System.out.println("items: " + items); }
        }""",
    ),
}
# Pairs of the original text and its replacement.
COMMON_MUTATIONS = [
    ("price < 0", "price < -1"),
    ("price < 0", "price > 0"),
    ("0.25", "0.26"),
    (" * ", " + "),
    ("negative", "bad"),
    ("items: ", "items "),
    ("sum", "max"),
]
MUTATIONS_BY_LANGUAGE = {
    "ruby": [("push", "unshift"), ("ArgumentError", "RangeError"), ("[price]", "[]")],
    "java": [("size()", "size() - 1"), ("Argument", "State"), ("{ items.add(price); }", "{}")],
}


def generate_transcript(language: str) -> str:
    """Return a transcript of 50 statements in ``language``."""
    is_ruby = language == "ruby"
    prompt, marker = (">>", "=>") if is_ruby else ("jshell>", "$1 ==>")
    lines = ['>> require "cart"' if is_ruby else "jshell> import shop.Cart"]
    for price in range(1, 8):
        cart = f"cart{price}"
        if is_ruby:
            lines += [
                f">> {cart} = Cart.new({price})\n=> #<Cart:0x000055d1c0ffee00 @items=[{price}]>",
                f">> {cart}.add(-1)\nArgumentError: negative",
            ]
        else:
            lines += [
                f"jshell> var {cart} = new Cart({price})\n{cart} ==> shop.Cart@1a2b3c4d",
                f"jshell> {cart}.add(-1)",
                "|  Exception java.lang.IllegalArgumentException: negative",
            ]
        results = {"total()": price, "add(8)": 2, "fee()": (price + 8) / 4, "add(9)": 3}
        lines += [f"{prompt} {cart}.{call}\n{marker} {value}" for call, value in results.items()]
        lines.append(f"{prompt} {cart}.receipt()\nitems: [{price}, 8, 9]")
        if is_ruby:
            lines.append("=> nil")
    return "\n".join(lines) + "\n"


def run_command(directory: Path, *command: str) -> bool:
    return subprocess.run(command, cwd=directory, capture_output=True).returncode == 0


def install_source(language: str, source: str, directory: Path) -> None:
    file = directory / SOURCES[language][0]
    file.parent.mkdir(exist_ok=True)
    file.write_text(source, encoding="utf-8")
    assert language == "ruby" or run_command(directory, "javac", "-d", "target/classes", file.name)


def run_extract(
    language: str, transcript: Path, directory: Path
) -> subprocess.CompletedProcess[str]:
    command = [
        sys.executable,
        "-m",
        "shortlist",
        "extract",
        str(transcript),
        "-o",
        SUITE_FILES[language],
    ]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def passes_suite(language: str, directory: Path) -> bool:
    if language == "ruby":
        return run_command(directory, "rspec", "--order", "random", SUITE_FILES[language])
    junit, classes = toolchain.find_junit_jar(ExtractionOptions(directory)), "target/classes"
    if not (directory / classes / "ShopTest.class").exists():
        path = os.pathsep.join([junit, classes])
        if not run_command(
            directory,
            "javac",
            "-encoding",
            "UTF-8",
            "-cp",
            path,
            "-d",
            classes,
            SUITE_FILES[language],
        ):
            return False
    return run_command(
        directory, "java", "-jar", junit, "--fail-if-no-tests", "-cp", classes, "-c", "ShopTest"
    )


def get_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_speed_and_mutants(language: str, directory: Path) -> None:
    source = SOURCES[language][1]
    install_source(language, source, directory)
    (directory / "session.txt").write_text(generate_transcript(language), encoding="utf-8")
    if language == "java":
        # The helpers are compiled once, on first use.
        toolchain.build_helper_command("Compiler", ExtractionOptions(directory))
    start, start_cpu_seconds = time.perf_counter(), get_cpu_seconds()
    report = run_extract(language, directory / "session.txt", directory).stderr.strip()
    print(
        f"{language}: 50 statements in {time.perf_counter() - start:.1f} s "
        f"(target: {TARGET_SECONDS[language]} s), "
        f"{get_cpu_seconds() - start_cpu_seconds:.1f} s of CPU; {report}"
    )
    assert passes_suite(language, directory)
    mutations, detected_count = COMMON_MUTATIONS + MUTATIONS_BY_LANGUAGE[language], 0
    for original, replacement in mutations:
        assert original in source, original
        install_source(language, source.replace(original, replacement), directory)
        if not passes_suite(language, directory):
            detected_count += 1
    print(f"{language}: detected {detected_count} of {len(mutations)} mutants (target: all)")


def evaluate_transcripts(transcripts: list[Path]) -> None:
    outcomes: Counter[str] = Counter()
    for transcript in transcripts:
        language = load_transcript(transcript, ExtractionOptions(Path.cwd())).language
        with tempfile.TemporaryDirectory() as directory:
            result = run_extract(language, transcript.resolve(), Path(directory))
            outcome = "no test" if result.returncode == 1 else "error"
            if result.returncode == 0:
                outcome = "green" if passes_suite(language, Path(directory)) else "red"
        outcomes[f"{language}, {outcome}"] += 1
        print(f"{transcript}: {outcome}", *result.stderr.splitlines(), sep="\n  ")
    print(dict(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--transcripts", type=Path, nargs="+")
    if transcripts := parser.parse_args().transcripts:
        evaluate_transcripts(transcripts)
        return
    for language in TARGET_SECONDS:
        with tempfile.TemporaryDirectory() as directory:
            measure_speed_and_mutants(language, Path(directory))


if __name__ == "__main__":
    main()
