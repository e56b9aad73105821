"""A test that reads a cached value depends on the code and the inputs that computed it.

In each case, ``app.load()`` returns what ``calc.compute()`` returned to an earlier test.
"""

from textwrap import dedent

import pytest

from tests.python.helpers import ForkedProject

CALC = "def compute():\n    return 1\n\n\ndef compute_other():\n    return 5\n"
BREAK_COMPUTE = ("calc.py", "return 1", "return 2")
TESTS = """
    import app

    def test_first():
        assert app.load() > 0

    def test_reader():
        assert app.load() == 1

    def test_unrelated():
        assert getattr(app, "load_other", lambda: 5)() == 5
"""
LIBRARY_PATH = "../site/site-packages/library.py"
LIBRARY_CONFTEST = "import os, sys\nsys.path.append(os.path.abspath('../site/site-packages'))\n"
LIBRARY = """
    class Store:
        def __init__(self):
            self._items = {}
        def has(self, key):
            return key in self._items
        def fetch(self, key):
            return self._items[key]
        def remember(self, key, value):
            self._items[key] = value

    class Lazy:
        def __init__(self, factory):
            self._factory, self._value = factory, None
        def _initialize(self):
            self._value = self._factory()
        def get_value(self):
            if self._value is None:
                self._initialize()
            return self._value
        def get_copy(self):
            if self._value is None:
                self._initialize()
            return self._value + 0
"""
CASES = {
    "or expression": """
        _value = None
        def load():
            global _value
            _value = _value or compute()
            return _value
    """,
    "conditional expression on an attribute": """
        class State:
            value = None
        state = State()
        def load():
            state.value = state.value if state.value is not None else compute()
            return state.value
    """,
    "assignment expression": """
        _memo = {}
        def get_value(key, function):
            if (value := _memo.get(key)) is None:
                value = _memo[key] = function()
            return value
        def load():
            return get_value("first", compute)
        def load_other():
            return get_value("second", compute_other)
    """,
    "suppressed KeyError": """
        from contextlib import suppress
        _memo = {}
        def load():
            with suppress(KeyError):
                return _memo["key"]
            _memo["key"] = compute()
            return _memo["key"]
    """,
    "condition in another method": """
        class Table:
            rows = None
            def is_loaded(self):
                return self.rows is not None
            def read_rows(self):
                self.rows = [compute()]
            def get_row(self):
                if not self.is_loaded():
                    self.read_rows()
                return self.rows[0]
        load = Table().get_row
    """,
    "lookup and store in module functions": """
        _memo = {}
        def find_value(key):
            return _memo.get(key)
        def save_value(key, value):
            _memo[key] = value
        def load():
            if find_value("key") is None:
                save_value("key", compute())
            return find_value("key")
    """,
    "helper that gets the container": """
        _memo = {}
        def put_value(container, value):
            container["key"] = value
        def load():
            if not _memo:
                put_value(_memo, compute())
            return _memo["key"]
    """,
    "dictionary of a class, through new instances": """
        class Service:
            _memo = {}
            def get_value(self):
                if "key" not in self._memo:
                    self._memo["key"] = compute()
                return self._memo["key"]
        def load():
            return Service().get_value()
    """,
    "dictionary that new instances are given": """
        class Service:
            def __init__(self, memo):
                self.memo = memo
            def get_value(self):
                if "key" not in self.memo:
                    self.memo["key"] = compute()
                return self.memo["key"]
        _memo = {}
        def load():
            return Service(_memo).get_value()
    """,
    "class attribute that a subclass inherits": """
        class Base:
            value = None
            @classmethod
            def get_value(cls):
                if cls.value is None:
                    cls.value = compute()
                return cls.value
        classes = [type("Derived", (Base,), {}), Base]
        def load():
            return (classes.pop() if len(classes) > 1 else classes[0]).get_value()
    """,
    "state that instances share": """
        class Borg:
            _state = {}
            def __init__(self):
                self.__dict__ = self._state
                if "value" not in self.__dict__:
                    self.value = compute()
        def load():
            return Borg().value
    """,
    "loop that skips known keys": """
        _memo = {}
        def load():
            for key in ("first", "second"):
                if key in _memo:
                    continue
                _memo[key] = compute() if key == "first" else 0
            return _memo["first"]
    """,
    "lambda": """
        _memo = {}
        load = lambda: _memo["key"] if _memo else _memo.setdefault("key", compute())
    """,
    "key that is normalized": """
        _memo = {}
        names = ["key", "KEY"]
        def get_value(name):
            if name.casefold() not in _memo:
                _memo[name.casefold()] = compute()
            return _memo[name.casefold()]
        def load():
            names.reverse()
            return get_value(names[0])
    """,
    "fill after a thousand others": """
        _memo = {}
        def get_value(number):
            if number not in _memo:
                _memo[number] = compute() if number == 999 else 0
            return _memo[number]
        def load():
            if not _memo:
                for number in range(999):
                    get_value(number)
            return get_value(999)
    """,
    "hit after a thousand others": """
        _memo = {0: 0}
        def get_value(number):
            if number not in _memo:
                _memo[number] = compute()
            return _memo[number]
        def load():
            return sum(get_value(0) for _ in range(1000)) + get_value(1)
    """,
    "function that was called often before the fill": """
        _memo = {}
        def get_value():
            if not _memo:
                _memo["key"] = compute()
            return _memo["key"]
        counts = [0, 100]
        def load():
            for _ in range(counts.pop() if counts else 0):
                compute()
            return get_value()
    """,
    "generator that started before the fill": """
        def generate_values():
            yield 0
            yield compute()
        values = generate_values()
        next(values)
        _memo = []
        def load():
            if not _memo:
                _memo.append(next(values))
            return _memo[0]
    """,
    "future of a thread": """
        import time
        from concurrent.futures import ThreadPoolExecutor
        _futures = {}
        def compute_later():
            time.sleep(0.05)
            return compute()
        def get_future():
            if "key" not in _futures:
                _futures["key"] = ThreadPoolExecutor().submit(compute_later)
            return _futures["key"]
        def load():
            return get_future().result()
    """,
    "double-checked lock in another thread": """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        _lock, _value = threading.Lock(), None
        def get_value():
            global _value
            if _value is None:
                with _lock:
                    if _value is None:
                        _value = compute()
            return _value
        def load():
            with ThreadPoolExecutor(4) as pool:
                return min(pool.map(lambda _: get_value(), range(8)))
    """,
    "concurrent coroutines": """
        import asyncio
        _memo = {}
        async def get_value(key, function):
            if key not in _memo:
                await asyncio.sleep(0)
                _memo[key] = function()
            return _memo[key]
        async def gather_values():
            return await asyncio.gather(get_value("first", compute), get_value("second", int))
        def load():
            return asyncio.run(gather_values())[0]
    """,
    "output of a Python child": """
        import functools, subprocess, sys
        @functools.cache
        def load():
            program = "import calc; print(calc.compute())"
            return int(subprocess.check_output([sys.executable, "-c", program]))
    """,
    "hit in a forked child": """
        import functools, os
        get_value = functools.cache(compute)
        def load():
            if not get_value.cache_info().currsize:
                return get_value()
            if not (process_id := os.fork()):
                os._exit(get_value())
            return os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    """,
    "cache that its last reader clears": """
        import functools
        get_value = functools.cache(compute)
        def load():
            was_filled = get_value.cache_info().currsize
            value = get_value()
            if was_filled:
                get_value.cache_clear()
            return value
    """,
    "exception that is cached": """
        _errors = {}
        def check_value():
            if "key" not in _errors:
                _errors["key"] = ValueError(compute())
            raise _errors["key"]
        def load():
            try:
                check_value()
            except ValueError as error:
                return error.args[0]
    """,
    "cached_property by a computed name": """
        import functools
        class Settings:
            @functools.cached_property
            def value(self):
                return compute()
        settings = Settings()
        def load():
            return getattr(settings, "eulav"[::-1])
    """,
    "attribute that __getattr__ stores": """
        class Settings:
            def __getattr__(self, name):
                setattr(self, name, compute())
                return vars(self)[name]
        settings = Settings()
        def load():
            return settings.value
    """,
    "type alias": """
        type Limit = compute()
        def load():
            return Limit.__value__
    """,
    "bound of a type parameter": """
        def convert[T: compute()](value: T): ...
        def load():
            return convert.__type_params__[0].__bound__
    """,
    "annotation of a class": """
        import annotationlib
        class Order:
            quantity: compute()
        def load():
            return annotationlib.get_annotations(Order)["quantity"]
    """,
    "library store with methods of its own": """
        from library import Store
        store = Store()
        def load(key="key"):
            if not store.has(key):
                store.remember(key, compute())
            return store.fetch(key)
    """,
    "library object with two guards": """
        from library import Lazy
        lazy_value = Lazy(compute)
        getters = [lazy_value.get_copy, lazy_value.get_value]
        def load():
            return (getters.pop() if len(getters) > 1 else getters[0])()
    """,
    "optional cache that is tested before the lookup": """
        class Loader:
            cache = {}
            def get_value(self):
                if self.cache is not None:
                    value = self.cache.get("key")
                    if value is not None:
                        return value
                value = compute()
                if self.cache is not None:
                    self.cache["key"] = value
                return value
        load = Loader().get_value
    """,
    "library object that is configured once": """
        import logging
        def load():
            logger = logging.getLogger("shop")
            if not logger.level:
                logger.setLevel(compute())
            return logger.level
    """,
    "store in a callback": """
        import threading
        _memo = {}
        def load():
            if "key" not in _memo:
                thread = threading.Thread(target=lambda: _memo.update(key=compute()))
                thread.start()
                thread.join()
            return _memo["key"]
    """,
    "method that replaces itself": """
        class Table:
            def get_value(self):
                value = compute()
                self.get_value = lambda: value
                return value
        table = Table()
        def load():
            return table.get_value()
    """,
    "shared generator": """
        def repeat_value():
            value = compute()
            while True:
                yield value
        load = repeat_value().__next__
    """,
    "file in the temporary directory": """
        import pathlib
        path = pathlib.Path(__file__).parent.parent / "value.txt"
        path.unlink(missing_ok=True)
        def load():
            try:
                return int(path.read_text())
            except FileNotFoundError:
                path.write_text(str(compute()))
                return int(path.read_text())
    """,
}


def create_project(tmp_path, application, tests=TESTS):
    files = {
        "calc.py": CALC,
        "app.py": "from calc import compute, compute_other\n" + dedent(application),
        "test_app.py": tests,
        "conftest.py": LIBRARY_CONFTEST,
        LIBRARY_PATH: LIBRARY,
    }
    return ForkedProject(tmp_path, files)


def run_after_edit(project, *arguments):
    first = project.run_with_shortlist(*arguments)
    assert first.status == 0, first.output
    project.edit_file(*BREAK_COMPUTE)
    return project.run_with_shortlist(*arguments)


@pytest.mark.parametrize("application", CASES.values(), ids=CASES)
def test_reader_depends_on_the_fill(application, tmp_path):
    result = run_after_edit(create_project(tmp_path, application))
    assert result.failed_tests == {"test_reader"}, result.output
    assert "test_unrelated" not in result.executed_tests


def test_reader_depends_on_the_fill_under_xdist(tmp_path):
    project = create_project(tmp_path, CASES["assignment expression"])
    result = run_after_edit(project, "-p", "xdist", "-n", "1")
    assert result.failed_tests == {"test_reader"}, result.output
    assert "test_unrelated" not in result.executed_tests


def test_reader_depends_on_the_fill_of_a_cyclic_fixture_value(tmp_path):
    application = """
        import functools
        class Report:
            def __init__(self):
                self.parent = self
            @functools.cached_property
            def total(self):
                return compute()
    """
    tests = """
        import gc, pytest, app

        class TestReport:
            @pytest.fixture(scope="class")
            @staticmethod
            def report():
                return app.Report()

            def test_first(self, report):
                assert report.total > 0

            def test_reader(self, report):
                assert report.total == 1

        def test_unrelated():
            gc.collect()
    """
    result = run_after_edit(create_project(tmp_path, application, tests))
    assert (result.executed_tests, result.failed_tests) == (
        {"test_first", "test_reader"},
        {"test_reader"},
    )


@pytest.mark.parametrize("name", ["conditional expression on an attribute", "shared generator"])
def test_reader_depends_on_a_fill_by_a_wide_fixture(name, tmp_path):
    tests = """
        import pytest, app

        @pytest.fixture(scope="session")
        def value():
            return app.load()

        def test_first(value):
            assert value > 0

        def test_reader():
            assert app.load() == 1
    """
    result = run_after_edit(create_project(tmp_path, CASES[name], tests))
    assert result.failed_tests == {"test_reader"}, result.output


def test_shared_object_is_noticed_after_many_new_ones(tmp_path):
    application = """
        class Report:
            total = None
            def get_total(self, function):
                if self.total is None:
                    self.total = function()
                return self.total
        report = Report()
    """
    tests = """
        import pytest, app

        @pytest.mark.parametrize("number", range(40))
        def test_unrelated(number):
            report = app.Report()
            assert report.get_total(app.compute_other) == report.get_total(int)

        def test_first():
            assert app.report.get_total(app.compute) > 0

        def test_reader():
            assert app.report.get_total(app.compute) == 1
    """
    result = run_after_edit(create_project(tmp_path, application, tests))
    assert result.executed_tests == {"test_first", "test_reader"}, result.output


def test_lazy_import_counts_for_later_users_of_its_name(tmp_path):
    files = {
        "limits.py": "import pathlib\nVALUE = int(pathlib.Path('limit.txt').read_text())\n",
        "limit.txt": "1",
        "app.py": "lazy from limits import VALUE\n\ndef load():\n    return VALUE\n",
        "test_app.py": TESTS,
    }
    project = ForkedProject(tmp_path, files)
    assert project.run_with_shortlist().status == 0
    project.write_files({"limit.txt": "2"})
    assert project.run_with_shortlist().failed_tests == {"test_reader"}


def test_reader_depends_on_the_path_of_a_failed_lookup(tmp_path):
    application = """
        class Store(dict):
            def find_value(self, key):
                if key in self:
                    return self[key]
                return None
        store = Store()
        def load():
            value = store.find_value("key")
            if value is None:
                value = store["key"] = compute()
            return value
    """
    project = create_project(tmp_path, application)
    assert project.run_with_shortlist().status == 0
    project.edit_file("app.py", "return None", "return 2")
    assert project.run_with_shortlist().failed_tests == {"test_reader"}


def test_reader_that_runs_alone_records_the_fill(tmp_path):
    project = create_project(tmp_path, CASES["or expression"])
    assert project.run_with_shortlist().status == 0
    project.edit_file("test_app.py", "app.load() == 1", "1 == app.load()")
    assert project.run_with_shortlist().executed_tests == {"test_reader"}
    project.edit_file(*BREAK_COMPUTE)
    assert project.run_with_shortlist().failed_tests == {"test_reader"}


def test_recording_does_not_extend_lifetimes_or_call_user_code(tmp_path):
    tests = """
        import gc, sys, warnings, weakref, pytest

        calls = []

        class Meta(type):
            def __hash__(cls):
                calls.append("hash of the class")
                return 0

        class Probe(metaclass=Meta):
            def __init__(self):
                self.items = {}
            def __eq__(self, other):
                calls.append("eq")
            def __hash__(self):
                calls.append("hash")
                return 0
            @property
            def memo(self):
                calls.append("property")
                return self.items
            def get_item(self, key):
                if key not in self.memo:
                    self.memo[key] = Probe()
                return getattr(self, "it" + "ems"[: len(calls) + 3])[key]

        memo = {}

        def get_probe(key):
            if key not in memo:
                memo[key] = Probe()
                warnings.warn("miss", stacklevel=2)
            return memo[key]

        def recurse(state, name):
            if not hasattr(state, name):
                state.items[name] = recurse(state, name)

        def test_no_user_code_is_called():
            Probe().get_item("key")
            assert calls == ["property", "property"]

        def test_objects_are_freed_at_once():
            gc.disable()
            with pytest.warns(UserWarning) as caught:
                probe = get_probe("key")
            assert caught[0].filename == __file__
            reference = weakref.ref(probe)
            assert sys.getrefcount(probe) == 2
            del probe, memo["key"]
            assert reference() is None

        def test_recursion_error():
            with pytest.raises(RecursionError):
                recurse(Probe(), "missing")
    """
    project = ForkedProject(tmp_path, {"test_app.py": tests})
    assert project.run_pytest().status == 0
    result = project.run_with_shortlist()
    assert result.status == 0, result.output
    assert project.run_with_shortlist().executed_tests == set()
