"""``shortlist extract`` on Python transcripts."""

import subprocess
import sys
from pathlib import Path

from tests.extract.helpers import (
    SHOP_SOURCE,
    read_file,
    run_extract,
    run_pytest,
    write_file,
)


def test_transcript_becomes_a_formatted_test_tree_that_detects_mutants():
    transcript = """
        >>> from shop import Cart, fee
        >>> import json
        >>> cart = Cart([4])
        >>> cart.totl()
        Traceback (most recent call last):
          File "<stdin>", line 1, in <module>
        AttributeError: 'Cart' object has no attribute 'totl'
        >>> dir(cart)
        ['add', 'items', 'total']
        >>> cart.total()
        4
        >>> charge = fee(cart.total())
        >>> charge.is_integer()
        True
        >>> print("fee:", charge)
        fee: 1.0
        >>> fee(-1)
        Traceback (most recent call last):
          File "<stdin>", line 1, in <module>
        ValueError: amount is negative
        """
    result = run_extract(transcript, "-o", "test_shop.py")
    text = read_file("test_shop.py")
    assert text.partition("\n")[2] == read_file(Path(__file__).with_name("shop_suite.txt"))
    assert result.stderr.splitlines() == [
        "line 2: dropped `import json`: no test uses it",
        "line 4: dropped `cart.totl()`: a typo (AttributeError)",
        "line 8: dropped `dir(cart)`: inspection, not behaviour",
        "wrote 4 passing tests to test_shop.py",
    ]
    for arguments in (["check"], ["format", "--check"]):
        assert (
            subprocess.run([sys.executable, "-m", "ruff", *arguments, "test_shop.py"]).returncode
            == 0
        )
    run_extract(transcript, "-o", "test_shop.py")
    assert read_file("test_shop.py") == text
    assert run_pytest().returncode == 0
    write_file("shop.py", SHOP_SOURCE.replace("0.25", "0.3").replace("< 0", "< -1"))
    assert "3 failed, 1 passed" in run_pytest().stdout


def test_mutation_aliases_and_deferred_global_reads_are_tracked():
    result = run_extract(
        """
        >>> a = [3, 1]
        >>> b = {"list": a}
        >>> a.sort()
        >>> b
        {'list': [1, 3]}
        >>> data = bytearray(b"ab")
        >>> view = memoryview(data)[1:]
        >>> view[0] = 0
        >>> bytes(data)
        b'a\\x00'
        >>> it = iter("xy")
        >>> next(it)
        'x'
        >>> _.upper()
        'X'
        >>> next(it)
        'y'
        >>> def scaled(n):
        ...     return n * factor
        ...
        >>> factor = 2
        >>> scaled(4)
        8
        >>> factor = 3
        >>> scaled(4)
        12
        >>> def tick():
        ...     global count
        ...     count += 1
        ...
        >>> count = 0
        >>> tick()
        >>> count
        1
        >>> members = set()
        >>> members.add(2)
        >>> members.discard(2)
        >>> members.discard(7)
        >>> len(members)
        0
        >>> for word in ["a", "b"]:
        ...     word * 2
        ...
        'aa'
        'bb'
        """
    )
    assert result.stderr == "wrote 8 passing tests to standard output\n"
    for line in [
        "a.sort()",
        "result.upper()",
        "scaled(4) == 12",
        "nonlocal count",
        "discard(7)",
        "print(repr(word * 2))",
    ]:
        assert line in result.stdout
    assert result.stdout.count("a.sort()") == 1  # No test needed all earlier steps as set-up.


def test_values_are_serialized_by_type_and_varying_parts_are_masked():
    result = run_extract(
        """
        >>> import enum, math, random, time, uuid
        >>> from datetime import *
        >>> Color = enum.Enum("Color", "RED")
        >>> Color(1)
        <Color.RED: 1>
        >>> date(2020, 1, 2) - date(2020, 1, 1)
        datetime.timedelta(days=1)
        >>> float("inf") * 0
        nan
        >>> [math.sqrt(2), 0.5]
        [1.4142135623730951, 0.5]
        >>> set("ab") | {"c"}
        {'b', 'c', 'a'}
        >>> list({"x", "y"})
        ['y', 'x']
        >>> object()
        <object object at 0x104f2c650>
        >>> random.randint(1, 2)
        2
        >>> datetime.now().year
        2019
        >>> f"order {uuid.uuid4().hex} (paid)"
        'order 0123456789abcdef0123456789abcdef (paid)'
        >>> list(range(40))
        [0, 1, 2, ..., 39]
        """,
        "-o",
        "test_values.py",
    )
    text = read_file("test_values.py")
    for line in [
        "from datetime import date, datetime, timedelta",
        "== Color.RED",
        "== timedelta(days=1)",
        '== "nan"',
        "== [pytest.approx(1.4142135623730951), 0.5]",
        '== {"a", "b", "c"}',
        'sorted(list({"x", "y"})) == ["x", "y"]',
        "isinstance(object(), object)",
        "isinstance(random.randint(1, 2), int)",
        "isinstance(datetime.now().year, int)",
        r'r"order \w+ \(paid\)"',
        r'r"\[0, 1, 2,.*, 39\]"',
    ]:
        assert line in text
    assert "only the visible parts are asserted" in result.stderr


def test_implicit_state_is_reproduced_and_restored():
    write_file("prices.txt", "4\n")
    result = run_extract(
        """
        >>> import decimal, random, shop
        >>> decimal.getcontext().prec = 3
        >>> decimal.Decimal(1) / 3
        Decimal('0.333')
        >>> random.seed(1)
        >>> random.random() < 0.2
        True
        >>> random.random() < 0.2
        False
        >>> shop.visit("a")
        1
        >>> shop.visit("a")
        2
        >>> shop.RATE = 1
        >>> shop.fee(3)
        3
        >>> with open("prices.txt", "a") as file:
        ...     print(5, file=file)
        ...
        >>> open("prices.txt").read()
        '4\\n5\\n'
        """,
        "-o",
        "test_a.py",
    )
    assert result.stderr.startswith("wrote")
    write_file(
        "test_b.py",
        """
        import decimal, shop
        def test_untouched():
            assert (decimal.getcontext().prec, shop.SEEN, shop.RATE) == (28, {}, 0.25)
        """,
    )
    assert run_pytest().returncode == 0
    assert read_file("prices.txt") == "4\n"


def test_random_seed_is_fixed_and_survives_a_reseeding_plugin():
    assert (
        "random.seed(0)"
        in run_extract(">>> from random import random\n>>> random() < 0.999\nTrue\n").stdout
    )
    result = run_extract(
        """
        >>> from random import random, seed
        >>> seed(1)
        >>> first = random()
        >>> round(first, 2)
        0.13
        >>> round(random(), 2)
        0.85
        """,
        "-o",
        "test_seed.py",
    )
    assert result.stderr.startswith("wrote 2")
    assert run_pytest("-p", "randomly", "--randomly-seed=5").returncode == 0


def test_output_mismatches_are_reported_and_never_asserted():
    result = run_extract(
        """
        >>> 2 + 2
        5
        >>> int("3")
        Traceback (most recent call last):
        ValueError: no
        >>> row = earlier.first()
        >>> row.name
        'x'
        >>> print "two"
        two
        >>> print("a")
        b
        """
    )
    assert (result.exit_code, result.stdout) == (1, "")
    for reason in [
        "the transcript shows `5`, but replay gives `4`",
        "the transcript shows ValueError, but replay raises nothing",
        "NameError: name 'earlier' is not defined",
        "it depends on line 6, which was left out",
        "can't parse it",
        "the transcript shows `b`, but replay gives `a`",
    ]:
        assert reason in result.stderr


def test_a_test_that_fails_under_pytest_is_not_written():
    result = run_extract(
        ">>> import sys\n>>> 'pytest' in sys.modules\nFalse\n>>> 'sys' in sys.modules\nTrue\n"
    )
    assert "its test failed when run" in result.stderr
    assert '"sys" in sys.modules' in result.stdout
    assert '"pytest" in' not in result.stdout


def test_assertions_none_and_warnings_are_retained_and_test_named_helpers_are_not_collected():
    write_file(
        "probe.py",
        """
        import warnings

        def find(key):
            return {"a": 1}.get(key)

        def old():
            warnings.warn("use find", DeprecationWarning, stacklevel=2)

        def test_line(line):
            return line.upper()

        def show():
            print({"ab", "cd"})
        """,
    )
    result = run_extract(
        """
        >>> from probe import *
        >>> assert find("a") == 1
        >>> assert find("a") == 2
        Traceback (most recent call last):
        AssertionError
        >>> find("b")
        >>> old()
        <stdin>:1: DeprecationWarning: use find
        >>> def test_twice(line):
        ...     return test_line(line) * 2
        >>> test_twice("a")
        'AA'
        >>> test_line(None)
        Traceback (most recent call last):
        AttributeError: 'NoneType' object has no attribute 'upper'
        >>> show()
        {'cd', 'ab'}
        >>> n = 5; n
        5
        """,
        "-o",
        "test_probe.py",
    )
    text = read_file("test_probe.py")
    for line in [
        'find("a") == 1',
        'find("b") is None',
        "warns(DeprecationWarning)",
        "(AttributeError)",
        "'(ab|cd)'",
    ]:
        assert line in text
    assert "the assertion failed" in result.stderr
    assert "it only shows a literal again" in result.stderr
    assert "wrote 6 passing" in result.stderr
    assert run_pytest("-W", "error").stdout.splitlines()[-1].startswith("6 passed in")


def test_relative_paths_resolve_to_copies_of_the_project_files():
    write_file("data/a.csv", "1")
    Path("out").mkdir()
    result = run_extract(
        """
        >>> import os
        >>> from pathlib import Path
        >>> os.listdir("data")
        ['a.csv']
        >>> os.remove("data/a.csv")
        >>> Path("data/a.csv").exists(), Path("shop.py").exists()
        (False, True)
        >>> Path("out/sum.txt").write_text("12")
        2
        """,
        "-o",
        "test_files.py",
    )
    assert result.stderr.startswith("wrote")
    assert run_pytest().returncode == 0
    assert (Path("data/a.csv").exists(), Path("out/sum.txt").exists()) == (True, False)


def test_none_from_a_library_is_asserted_only_if_the_function_can_return_a_value():
    result = run_extract(
        """
        >>> import io, json, mimetypes
        >>> mimetypes.guess_extension("absent/absent")
        >>> json.dump(1, io.StringIO())
        """
    )
    assert 'assert mimetypes.guess_extension("absent/absent") is None' in result.stdout
    assert "json.dump" not in result.stdout


def test_resolving_a_lazy_import_is_not_a_state_change():
    write_file(
        "encoder.py", "lazy import json\n\ndef encode(value):\n    return json.dumps(value)\n"
    )
    result = run_extract(">>> import encoder\n>>> encoder.encode([1])\n'[1]'\n")
    assert 'assert encoder.encode([1]) == "[1]"' in result.stdout
    assert "monkeypatch" not in result.stdout
