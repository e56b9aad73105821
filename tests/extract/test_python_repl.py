"""Each Python REPL, through a real terminal or kernel."""

import json
import signal
import sys
from pathlib import Path

from jupyter_client.manager import KernelManager

from tests.extract.helpers import (
    SHOP_SOURCE,
    Terminal,
    invoke_cli,
    read_file,
    run_pytest,
    start_repl,
    write_file,
)

PDB_PROMPT = r"\(Pdb\) "


def load_saved_transcript():
    (path,) = Path(".shortlist/transcripts").glob("*.jsonl")
    return path, [json.loads(row) for row in read_file(path).splitlines()[1:]]


def test_console_edits_completes_and_survives_a_crash():
    terminal = start_repl()
    terminal.send_lines(
        "from shop import fee",
        "def twice(n):",
        "    print('twice')",
        "    return fee(n) * 2",
        "",
        "1 +",
    )
    assert "2.0" in terminal.send_lines("twi\t4)")
    assert "2.0" in terminal.send_lines("\x1b[A")
    assert "amount is negative" in terminal.send_lines("ee(-1)\x01f")
    terminal.child.kill(signal.SIGKILL)
    terminal.child.close()

    path, entries = load_saved_transcript()
    assert [entry.get("error") for entry in entries] == [
        None,
        None,
        "SyntaxError",
        None,
        None,
        "ValueError",
    ]
    assert entries[3] == {
        "source": "twice(4)",
        "printed": "twice\n",
        "value": "2.0",
        "time": entries[3]["time"],
    }
    assert path.stat().st_mode & 0o077 == 0
    result = invoke_cli("extract", str(path))
    assert "assert twice(4) == 2.0" in result.stdout
    assert "dropped `1 +`: a typo (SyntaxError)" in result.stderr


def test_tests_are_written_when_a_burst_ends_and_a_later_session_retains_them():
    terminal = start_repl("--gap", "0.3", "-o", "test_shop.py")
    terminal.send_lines("import shop; shop.fee(4)")
    terminal.wait_for("wrote 1 passing test")
    assert "shop.fee(4) == 1.0" in read_file("test_shop.py")
    terminal.exit_with("exit()")

    terminal = start_repl("--gap", "0.3", "-o", "test_shop.py")
    terminal.send_lines("from shop import Cart; Cart([2]).total()")
    assert "wrote 2 passing tests" in terminal.exit_with("exit()")
    text = read_file("test_shop.py")
    assert "class TestFee:" in text
    assert "class TestCart:" in text


def test_a_file_edited_during_the_session_is_not_overwritten():
    terminal = start_repl("-o", "test_shop.py")
    write_file("test_shop.py", "# mine\n")
    terminal.send_lines("2 + 2")
    assert "test_shop_2.py" in terminal.exit_with("exit()")
    assert read_file("test_shop.py") == "# mine\n"


def test_ipython_in_a_terminal():
    terminal = start_repl("ipython", prompt=r"In \[\d+\]: ", TERM="dumb")
    terminal.send_lines(
        "import shop",
        "shop.fee(8)",
        "shop.fee(4);",
        "shop.fee?",
        "Out[2] * 3",
        "print('hi'); type(_)",
    )
    assert "inspection" in terminal.exit_with("exit")
    text = read_file("test_repl.py")
    assert "result = shop.fee(8)" in text
    assert "result * 3" in text
    assert 'out == "hi\\n"' in text
    assert "fee(4)" not in text


def test_jupyter_kernel(tmp_path):
    manager = KernelManager(
        transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json")
    )
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=120)
        cells = [
            "from shop import Cart",
            "%load_ext shortlist",
            "cart = Cart()\ncart.add(3)\nprint('n', 1)\ncart.total()",
        ]
        for cell in [*cells, "cart.items[5]", "%shortlist test_cart.py"]:
            client.execute_interactive(cell, timeout=120, output_hook=lambda message: None)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    text = read_file("test_cart.py")
    assert "cart.total() == 3" in text
    assert 'out == "n 1\\n"' in text
    assert "pytest.raises(IndexError)" in text


def test_pdb_makes_tests_of_calls_and_reports_unserializable_calls():
    write_file(
        "job.py",
        """
        import sys
        from shop import Cart, fee

        def bill(cart, extra):
            breakpoint()
            extra = extra * 2
            return fee(cart.total()) + extra

        def log(stream):
            breakpoint()

        if __name__ == "__main__":
            cart = Cart([4, 8])
            cart.owner = "me"
            bill(cart, 1)
            log(sys.stdout)
        """,
    )
    terminal = Terminal(
        ["job.py"], PDB_PROMPT, PYTHONBREAKPOINT="shortlist.extract.python.debugger.set_trace"
    )
    assert "a test will call bill(cart, 1)" in terminal.send_lines("test")
    assert "12" in terminal.send_lines("p cart.total()", "")
    assert "extra may no longer be what was passed" in terminal.send_lines("until 7", "test")
    assert "stream (of type TextIOWrapper) can't be written as code" in terminal.send_lines(
        "c", "test"
    )
    assert "wrote" in terminal.exit_with("c")
    text = read_file("test_repl.py")
    assert (
        'cart = Cart(items=[4, 8])\n    cart.owner = "me"\n    assert bill(cart, 1) == 5.0' in text
    )
    assert text.count("assert cart.total() == 12") == 1
    write_file("job.py", read_file("job.py").replace("breakpoint()", "pass"))
    assert run_pytest("test_repl.py").returncode == 0


def test_repl_pdb_copies_a_function_from_a_script_that_cannot_be_imported():
    write_file("job.py", "STEP = 3\ndef grow(n):\n    return n + STEP\ngrow(2)\n")
    terminal = start_repl("pdb", "job.py", prompt=PDB_PROMPT)
    terminal.send_lines("break grow", "c", "test")
    terminal.exit_with("c")
    text = read_file("test_repl.py")
    assert "def grow(n):" in text
    assert "assert grow(2) == 5" in text


def test_from_a_test_reuses_its_fixtures_and_statements():
    write_file("tests/conftest.py", "import pytest\n@pytest.fixture\ndef price():\n    return 4\n")
    write_file(
        "tests/test_cart.py",
        """
        import pytest
        from shop import Cart

        START = [1]

        class TestCart:
            @pytest.fixture
            def cart(self):
                return Cart(list(START))

            @pytest.mark.parametrize("extra", [2, 3])
            def test_add(self, cart, price, extra):
                cart.add(price)
                more = price + extra
                assert cart.total() == 5
                return more * 2
        """,
    )
    terminal = start_repl("--from", "tests/test_cart.py::TestCart::test_add[3]")
    assert "14" in terminal.send_lines("result")
    assert "12" in terminal.send_lines("cart.add(more)", "cart.total()")
    assert "wrote" in terminal.exit_with("exit()")
    text = read_file("tests/test_repl.py")
    assert "return Cart(list(START))" in text
    assert "cart.add(price)" in text
    assert sorted(path.name for path in Path("tests").glob("*.py")) == [
        "conftest.py",
        "test_cart.py",
        "test_repl.py",
    ]
    assert run_pytest("tests/test_repl.py").returncode == 0
    write_file("shop.py", SHOP_SOURCE.replace("sum(", "max("))
    assert run_pytest("tests/test_repl.py").returncode == 1


def test_from_a_failing_unittest_case_with_helpers_and_a_fixture_parameter():
    write_file("tests/__init__.py", "")
    write_file("tests/prices.py", "SMALL = 2\n")
    write_file(
        "tests/test_cart.py",
        """
        import unittest
        import pytest
        from shop import Cart
        from .prices import SMALL

        class CartCase(unittest.TestCase):
            def setUp(self):
                self.cart = Cart()

            def fill(self):
                self.cart.add(SMALL)

            def test_total(self):
                self.fill()
                self.assertEqual(self.cart.total(), 99)
                self.fill()

        @pytest.fixture(params=[1, 10])
        def cart(request):
            return Cart([request.param])

        def test_any(cart):
            cart.add(SMALL)
        """,
    )
    terminal = start_repl("--from", "tests/test_cart.py::CartCase::test_total")
    assert "the test failed" in terminal.startup_output
    terminal.send_lines("test_instance.cart.items")
    terminal.exit_with("exit()")
    assert "assert test_instance.cart.items == [2]" in read_file("tests/test_repl.py")

    terminal = start_repl("--from", "tests/test_cart.py::test_any[10]")
    terminal.send_lines("cart.total()")
    terminal.exit_with("exit()")
    assert "assert cart.total() == 12" in read_file("tests/test_repl_2.py")
    assert "2 passed in" in run_pytest("tests/test_repl.py", "tests/test_repl_2.py").stdout
