"""irb and pry transcripts, to files that pass under the real RSpec."""

import random
import subprocess
from pathlib import Path

import pytest

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.ruby import grammar, terminal_parser
from tests.extract.helpers import (
    read_file,
    require_programs,
    run_extract,
    start_repl,
    write_file,
)

pytestmark = require_programs("ruby", "irb", "rspec")

CART_SOURCE = """
class Cart
  attr_reader :items

  def initialize(items = []) = @items = items
  def total = items.sum
  def fee = total / 7.0

  def add(price)
    raise ArgumentError, "price is negative" if price < 0

    items << price
    self
  end
end
"""
IRB_PROMPT = r"irb\(.*?\):\d+(:\d+)?[>*] "


@pytest.fixture(autouse=True)
def cart_path(project, monkeypatch, tmp_path):
    monkeypatch.setenv(
        "IRBRC", str(write_file(str(tmp_path / "irbrc"), "IRB.conf[:SAVE_HISTORY] = false"))
    )
    return write_file("lib/cart.rb", CART_SOURCE)


def run_rspec(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["rspec", "--order", "random", *arguments], capture_output=True, text=True
    )


def start_irb(*arguments: str):
    return start_repl(
        "irb",
        *arguments,
        "--",
        "--nomultiline",
        "--nosingleline",
        "--nocolorize",
        prompt=IRB_PROMPT,
    )


def parse_transcript(text: str):
    return terminal_parser.parse_lines(text.split("\n"), ExtractionOptions(Path()))


@pytest.mark.parametrize(
    ("first", "continuation", "last"),
    [
        ("irb(main):001:1*", "irb(main):002:1*", "irb(main):003:0>"),
        ("irb(main):001*", "irb(main):002*", "irb(main):003>"),
        (">>", "?>", ">>"),
        ("*", "*", ">"),
        (">", "", ""),
        ("2.7.1 :001 >", "2.7.1 :002?>", "2.7.1 :003?>"),
        ("ruby-1.9.3-p551 :001 >", "ruby-1.9.3-p551 :002?>", "ruby-1.9.3-p551 :003?>"),
        ("[1] pry(main)>", "[1] pry(main)*", "[1] pry(main)*"),
        ("[1] pry(#<Cart>):1>", "[1] pry(#<Cart>):1*", "[1] pry(#<Cart>):1*"),
        ("shop(dev)*", "shop(dev)*", "shop(dev)>"),
        ("[09:15:00] >>", "[09:15:01] ?>", "[09:15:02] >>"),
        ("irb(main):001:0 09:15:00>", "irb(main):002:1 09:15:01*", "irb(main):003:0 09:15:02>"),
    ],
)
def test_prompt_styles(first, continuation, last):
    (entry,) = parse_transcript(
        f"$ irb\n{first} [1].map do |n|\n{continuation} puts n\n{last} end\n1\n=> [nil]"
    )
    assert entry.source.split() == ["[1].map", "do", "|n|", "puts", "n", "end"]
    assert (entry.printed, entry.value) == ("1", "[nil]")
    assert entry.time == (33_300 if "09:15" in first else None)


@pytest.mark.parametrize(
    "report",
    [
        "ZeroDivisionError: divided by 0\n\tfrom (irb):1:in `/'",
        "Traceback (most recent call last):\n        1: from (irb):1:in `/'\n"
        "ZeroDivisionError (divided by 0)",
        "(irb):1:in `/': divided by 0 (ZeroDivisionError)\n\tfrom (irb):1:in `<main>'",
        "(irb):1:in 'Integer#/': divided by 0 (ZeroDivisionError)",
    ],
)
def test_error_styles(report):
    (entry,) = parse_transcript(f">> 1 / 0\n{report}")
    assert (entry.error, entry.message, entry.printed) == ("ZeroDivisionError", "divided by 0", "")


def test_a_value_may_follow_unfinished_output_or_begin_on_the_next_line():
    first, second = parse_transcript(">> print 1\n1=> nil\n>> pairs\n=>\n[[1],\n [2]]")
    assert (first.printed, first.value, second.value) == ("1", "nil", "[[1],\n [2]]")


def test_any_text_is_quoted_as_text():
    rng = random.Random(1)
    texts = ["".join(rng.choices("a#{}$@\\\"'\n\t\0é\u2028😀", k=8)) for _ in range(200)]
    script = "\n".join(f"p {grammar.quote_string(text)}.codepoints" for text in texts)
    output = subprocess.run(
        ["ruby", "-"], input=script.encode(), capture_output=True, check=True
    ).stdout.decode()
    assert output.splitlines() == [str([ord(character) for character in text]) for text in texts]


def test_adding_rationals_in_irb():
    terminal = start_irb()
    terminal.send_lines(
        "require 'rational'", "Rational.new(1,3)", "Rational(1,3)", "_ + Rational(1,6)"
    )
    assert "dropped `Rational.new(1,3)`: a typo (NoMethodError)" in terminal.exit_with("quit")
    assert "expect(result + Rational(1,6)).to eq(Rational(1, 2))" in read_file("repl_spec.rb")
    assert "1 example, 0 failures" in run_rspec("repl_spec.rb").stdout


def test_an_address_in_irb_is_masked():
    terminal = start_irb()
    terminal.send_lines("Object.new")
    terminal.exit_with("quit")
    text = read_file("repl_spec.rb")
    assert "RSpec.describe Object do" in text
    assert r"expect(Object.new.inspect).to match(/\A#<Object:0x[0-9a-fA-F]+>\z/)" in text
    assert "1 example, 0 failures" in run_rspec("repl_spec.rb").stdout


def test_transcript_becomes_a_group_tree_that_detects_mutants(cart_path):
    result = run_extract(
        """
        10:00:01 >> require "cart"
        => true
        10:00:02 >> cart = Cart.new([4, 8])
        => #<Cart:0x000055d1c0ffee00 @items=[4, 8]>
        10:00:04 >> cart.fee
        => 1.7142857142857142
        10:00:05 >> cart.add(-1)
        lib/cart.rb:9:in `add': price is negative (ArgumentError)
        10:00:06 >> cart.totl
        (irb):6:in `<main>': undefined method `totl' for #<Cart> (NoMethodError)
        10:00:07 >> items = cart.items
        => [4, 8]
        10:00:08 >> items << 3; nil
        => nil
        10:00:09 >> cart.total
        => 15
        10:05:00 >> puts Cart.new([2]).total
        2
        => nil
        """,
        "-o",
        "spec/cart_spec.rb",
    )
    assert "dropped `cart.totl`: a typo" in result.stderr
    text = read_file("spec/cart_spec.rb")
    assert 'context "with Cart" do\n    before do\n      @cart = Cart.new([4, 8])\n' in text
    assert 'expect { @cart.add(-1) }.to raise_error(ArgumentError, "price is negative")' in text
    assert "items << 3\n      expect(@cart.total).to eq(15)" in text
    assert 'expect { puts Cart.new([2]).total }.to output("2\\n").to_stdout' in text
    assert "4 examples, 0 failures" in run_rspec().stdout
    for original, mutated in [
        ("7.0", "7"),
        ("price < 0", "price < -1"),
        ("items.sum", "items.max"),
    ]:
        cart_path.write_text(CART_SOURCE.replace(original, mutated), encoding="utf-8")
        assert run_rspec().returncode == 1, mutated


def test_varying_or_mismatched_values_are_not_asserted():
    result = run_extract(
        """
        >> Time.now
        => 2020-01-01 10:05:01.123 +0100
        >> [1, 2, 3, 4].shuffle
        => [2, 1, 4, 3]
        >> (1..100).to_a
        => [1, 2, 3, ...]
        >> 7.fdiv(2)
        => 3
        >> {a: 1}.merge(b: 2)
        => {a: 1, b: 2}
        >> def counter = (n = 0; -> { n += 1 })
        => :counter
        >> tick = counter
        => #<Proc:0x000055d1c0ffee00 (irb):6 (lambda)>
        >> tick.call
        => 1
        >> tick.call
        => 2
        >> first, *rest = [1, 2]
        => [1, 2]
        >> rest
        => [2]
        >> [1, 2].join
        => "12"
        >> $, = "-"
        => "-"
        >> [1, 2].join
        => "1-2"
        """
    )
    assert "expect(Time.now).to be_a(Time)" in result.stdout
    assert "match_array([1, 2, 3, 4])" in result.stdout
    assert r"match(/\A\[1, 2, 3,.*\]\z/m)" in result.stdout
    assert "eq({ a: 1, b: 2 })" in result.stdout
    assert "expect(tick.call).to eq(1)\n    expect(tick.call).to eq(2)" in result.stdout
    assert 'join).to eq("12")' in result.stdout
    assert 'join).to eq("1-2")' in result.stdout
    assert "expect(rest).to eq([2])" in result.stdout
    assert "the transcript truncates its output" in result.stderr
    assert "dropped `7.fdiv(2)`: the transcript shows `3`, but replay gives `3.5`" in result.stderr


def test_effects_are_blocked_unless_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "opensesame")
    protected_path = write_file(str(tmp_path / "protected"), "mine")
    transcript = f"""
        >> File.delete("{protected_path}")
        => 1
        >> `echo hi`
        => "hi\\n"
        >> require "socket"; TCPServer.new("127.0.0.1", 0).close
        => nil
        >> ENV["SHOP_TOKEN"].size
        => 10
        >> File.write("note.txt", "abc")
        => 3
        >> File.read("note.txt")
        => "abc"
        >> sleep
        """
    result = run_extract(transcript, "--timeout", "2")
    for reason in (
        "--allow files",
        "--allow processes",
        "--allow network",
        "variable SHOP_TOKEN",
        "more than 2 s",
    ):
        assert reason in result.stderr
    assert "Dir.mktmpdir" in result.stdout
    assert protected_path.exists()
    assert not Path("note.txt").exists()
    assert 'eq("hi\\n")' in run_extract('>> `echo hi`\n=> "hi\\n"', "--allow", "processes").stdout


def test_irb_opens_on_an_example_and_new_examples_share_its_set_up():
    write_file(
        "spec/cart_spec.rb",
        """
        require "cart"

        RSpec.describe Cart do
          let(:cart) { Cart.new([4]) }

          context "when filled" do
            before { cart.add(6) }

            it "sums" do
              sum = cart.total
              expect(sum).to eq(10)
            end
          end
        end
        """,
    )
    terminal = start_irb("--from", "spec/cart_spec.rb:9")
    assert "=> 21" in terminal.send_lines("cart.add(1).total + sum")
    assert "wrote 1 passing test" in terminal.exit_with("exit")
    assert "before { cart.add(6) }" in read_file("spec/repl_spec.rb")
    assert "2 examples, 0 failures" in run_rspec().stdout


def test_a_missing_ruby_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_extract(">> 1 + 1\n=> 2")
    assert result.exit_code == 2
    assert "ruby is not on the PATH: install Ruby and RSpec" in result.stderr
