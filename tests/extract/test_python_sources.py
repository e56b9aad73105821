"""Notebooks, scripts, docstrings and pasted pdb sessions as input, and function extraction."""

import json
from pathlib import Path

from tests.extract.helpers import (
    invoke_cli,
    read_file,
    run_extract,
)


def test_notebook():
    def build_cell(code, *outputs, count=1):
        return {
            "cell_type": "code",
            "source": code,
            "execution_count": count,
            "outputs": list(outputs),
        }

    def build_result(text):
        return {"output_type": "execute_result", "data": {"text/plain": text}}

    cells = [
        {"cell_type": "markdown", "source": ">>> not code"},
        build_cell("%matplotlib inline\n!touch made\nfrom shop import fee"),
        build_cell(
            "print('a')\nfee(100)\ntype(fee(4))",
            {"output_type": "stream", "name": "stdout", "text": "a\n"},
            build_result("float"),
        ),
        build_cell(
            "async def slow():\n    return 3\nawait slow() + await slow()", build_result("6")
        ),
        build_cell("fee(8)", count=None),
    ]
    result = run_extract(
        json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}), name="work.ipynb"
    )
    for line in [
        'out == "a\\n"',
        "type(fee(4)) is float",
        "+ asyncio.run(slow()) == 6",
        "fee(8) == 2.0",
    ]:
        assert line in result.stdout
    assert "fee(100)" not in result.stdout
    assert "cell 2: dropped `%matplotlib inline`: an IPython magic" in result.stderr


def test_script_whose_prints_show_results():
    result = run_extract(
        """
        import sys
        from shop import Cart, fee

        def describe(stream):
            return stream.name

        def double(numbers):
            print("debug", numbers)
            numbers.append(0)
            return len(numbers) * 2

        def main():
            for amount in (4, 8):
                charge = fee(amount, express=True)
                print(f"{amount}: {charge:.1f}")
            fee(1000)
            double([1])
            print(describe(sys.stdin))

        if __name__ == "__main__":
            main()
            cart = Cart()
            cart.add(2)
            print("total", cart.total())
            print("-" * 9, "fee: %s" % fee(12), "or {}".format(fee(16)), "or " + str(fee(20)))
        """,
        name="demo.py",
    )
    for line in [
        "fee(4, express=True) == 6.0",
        "fee(8, express=True) == 7.0",
        "double([1]) == 4",
        "cart.total() == 2",
        "from demo import",
        *(f"assert fee({amount}) == {amount / 4}" for amount in (12, 16, 20)),
    ]:
        assert line in result.stdout
    assert "1000" not in result.stdout
    assert "--" not in result.stdout
    assert "capsys" not in result.stdout
    assert "stream (of type TextIOWrapper) can't be written as code" in result.stderr


def test_docstring_examples_and_pasted_pdb():
    module = 'def _half(n):\n    """\n    >>> _half(4)\n    2.0\n    """\n    return n / 2\n'
    assert "_half(4) == 2.0" in run_extract(module, name="halves.py").stdout
    result = run_extract(
        """
        > /elsewhere/app/shop.py(5)fee()
        -> if amount < 0:
        (Pdb) args
        amount = 8
        express = False
        (Pdb) p amount * 2
        16
        (Pdb) r
        --Return--
        > /elsewhere/app/shop.py(7)fee()->2.0
        """
    )
    assert "fee(amount=amount, express=express) == 2.0" in result.stdout
    assert "amount * 2 == 16" in result.stdout


def test_function_extraction():
    transcript = """
        >>> from collections import Counter
        >>> text = "b a b"
        >>> unrelated = 5
        >>> words = text.split()
        >>> words.sort()
        >>> counts = Counter(words)
        >>> counts.most_common(1)
        [('b', 2)]
        """
    result = run_extract(
        transcript, "--function", "commonest", "--inputs", "text", "--into", "words.py"
    )
    assert read_file("words.py").partition("\n")[2] == (
        "from collections import Counter\n\n\ndef commonest(text):\n"
        "    words = text.split()\n    words.sort()\n"
        "    counts = Counter(words)\n    return counts.most_common(1)\n"
    )
    assert "from words import commonest" in result.stdout
    assert 'assert commonest(text) == [("b", 2)]' in result.stdout
    rejected = run_extract(
        transcript, "--function", "f", "--inputs", "unrelated", "--result", "counts"
    )
    assert "the result doesn't depend on a variable named unrelated" in rejected.stderr


def test_pasted_text_formats():
    transcript = """
        Some prose, then a session:

        ```pycon
        \x1b[1;35m>>> \x1b[0mfrom shop import fee
        >>>fee(4)
        1.0
        >>> print("a", end="")
        a>>> print("b\\n\\nc")
        b

        c
        ```

            In [1]: type(fee(
               ...:     8))
            Out[1]: float

            In [2]: ls
            shop.py

            In [3]: [fee(8)][2]
            ---------------------------------------------------------------------------
            IndexError                                Traceback (most recent call last)
            ----> 1 [fee(8)][2]

            IndexError: list index out of range
        """
    result = run_extract(transcript, name="notes.md")
    for line in [
        "fee(4) == 1.0",
        'out == "a"',
        r'out == "b\n\nc\n"',
        "type(fee(8)) is float",
        "raises(IndexError)",
    ]:
        assert line in result.stdout
    assert result.stderr.splitlines()[:-1] == ["line 18: dropped `ls`: an IPython magic"]
    Path("windows.md").write_text(read_file("notes.md"), encoding="utf-8-sig", newline="\r\n")
    assert invoke_cli("extract", "windows.md").stdout == result.stdout
