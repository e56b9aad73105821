"""The process that replays a Python transcript. ``replay.py`` describes its plan and results."""

import __future__

import ast
import builtins
import dis
import inspect
import io
import json
import os
import random
import re
import sys
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stderr, redirect_stdout, suppress
from typing import Any, override

from shortlist.extract.python import runtime_patches, source
from shortlist.extract.python.callees import is_none_significant
from shortlist.extract.python.capture import MAX_CAPTURED_LENGTH
from shortlist.extract.python.guard import SideEffectGuard
from shortlist.extract.python.runtime_patches import TRANSCRIPT_FILE_NAME
from shortlist.extract.python.value_serializer import ValueSerializer
from shortlist.extract.python.workers import initialize_worker
lazy from shortlist.extract.python.pytest_host import replay_inside_test
lazy from shortlist.extract.python.state_tracker import StateTracker

_WRONG_CALL_MESSAGE = re.compile(
    r"missing \d* ?required|unexpected keyword|takes .*argument|expected .*argument|not callable"
)
_NONDETERMINISTIC_NAME = re.compile(
    r"\b(?:set|frozenset|hash|secrets|urandom|uuid\d?|[Rr]andom|SystemRandom|default_rng)\b"
)
# The builtins through which instrumented code calls the runner.
_ECHO_HOOK, _CALLEE_HOOK = "__shortlist_echo__", "__shortlist_callee__"


class _BoundedBuffer(io.StringIO):
    @override
    def write(self, text: str) -> int:
        if self.tell() >= MAX_CAPTURED_LENGTH:
            return len(text)
        return super().write(text[:MAX_CAPTURED_LENGTH])


def main() -> None:
    plan = initialize_worker()
    if plan["origin"]:
        replay_inside_test(plan, lambda fixtures: _StepRunner(plan, fixtures).run_steps())
    else:
        _StepRunner(plan, {}).run_steps()
    os._exit(0)  # Do not wait for the transcript's threads.


class _StepRunner:
    def __init__(self, plan: dict[str, Any], fixtures: dict[str, Any]) -> None:
        self._plan, self._project_root = plan, plan["project"]
        self._namespace = runtime_patches.replace_main_module()
        self._namespace.update(fixtures)
        self._guard = SideEffectGuard(plan)
        # Only the first replay tracks changes. The others only look for what varies.
        self._tracker = None
        if plan["track_changes"]:
            self._tracker = StateTracker(self._project_root, self._namespace)
        self._future_flags = 0
        self._warning_types: list[type] = []
        self._callee: object = None
        self._install_patches()

    def _install_patches(self) -> None:
        plan = self._plan
        input_source = "\n".join(step["code"] for step in plan["steps"] if step)
        runtime_patches.watch_environment(
            self._project_root, input_source, plan["scramble_environment"], self._record_variable
        )
        random.seed(plan["clock_offset"])  # It differs between replays, but not between runs.
        if plan["clock_offset"]:
            runtime_patches.shift_clock(plan["clock_offset"])
        if plan["disable_debugger"]:
            runtime_patches.disable_set_trace()
        warnings.simplefilter("ignore")
        runtime_patches.watch_warnings(self._project_root, self._warning_types.append)
        setattr(builtins, _CALLEE_HOOK, self._record_callee)

    def _record_callee(self, function: object) -> object:
        self._callee = function
        return function

    def _record_variable(self, name: str, is_direct: bool) -> None:
        if is_direct:
            self._guard.observation.setdefault("direct_environment_read", name)
        else:
            self._guard.record_item("environment_reads", name)

    def run_steps(self) -> None:
        pid, has_raised = os.getpid(), False
        with open(self._plan["results"], "w", encoding="utf-8", buffering=1) as results:
            self._guard.is_active = True  # Between steps too, for their threads and finalizers.
            for step in self._plan["steps"]:
                observation: dict[str, Any] = {}
                if step and step["continues_entry"] and has_raised:
                    observation["stop_reason"] = (
                        "an earlier statement of the same input raised an error"
                    )
                elif step:
                    observation = self._observe_step(step)
                    is_ignored = step["is_import"] or "blocked_effect" in observation
                    has_raised = "error" in observation and not is_ignored
                if os.getpid() != pid:
                    os._exit(0)
                results.write(json.dumps(observation) + "\n")
        # The project's own fixtures are torn down unguarded, as in any test run.
        self._guard.is_active = not self._plan["origin"]

    def _observe_step(self, step: dict[str, Any]) -> dict[str, Any]:
        observation = self._guard.observation = {}
        self._warning_types.clear()
        self._callee = None
        tree = source.parse_module(step["code"])
        statement = tree.body[0]
        stdout, stderr = _BoundedBuffer(), _BoundedBuffer()
        tracking = self._tracker and self._tracker.track_step(step, statement, observation)
        with tracking or nullcontext(), redirect_stdout(stdout), redirect_stderr(stderr):
            try:
                value = self._execute_step(step, tree, observation)
                self._describe_value(value, step["code"], observation)
            except BaseException as error:
                self._describe_error(error, step["code"], observation)
        if step["is_import"]:
            self._finish_import(statement, observation)
        else:
            observation.update(stdout=stdout.getvalue(), stderr=stderr.getvalue())
            self._describe_warning(observation)
        has_set = any(isinstance(node, ast.Set | ast.SetComp) for node in ast.walk(tree))
        if has_set or _NONDETERMINISTIC_NAME.search(step["code"]):
            observation["is_nondeterministic"] = True
        return observation

    def _execute_step(
        self, step: dict[str, Any], tree: ast.Module, observation: dict[str, Any]
    ) -> object:
        """Run ``tree``, and return its value if it is an expression."""
        statement = tree.body[0]
        if step["is_expression"] and isinstance(statement, ast.Expr):
            node = statement.value
            if isinstance(node, ast.Call):
                node.func = ast.Call(ast.Name(_CALLEE_HOOK, ast.Load()), [node.func], [])
            expression = ast.fix_missing_locations(ast.Expression(node))
            code = compile(expression, TRANSCRIPT_FILE_NAME, "eval", self._future_flags)
            value = eval(code, self._namespace)
            if step["result_name"]:
                self._namespace[step["result_name"]] = value
            return value
        if step["echoes_values"]:
            _instrument_echoes(statement, step["code"], observation)
        ast.fix_missing_locations(tree)
        code = compile(tree, TRANSCRIPT_FILE_NAME, "exec", self._future_flags)
        self._future_flags |= code.co_flags & __future__.annotations.compiler_flag
        exec(code, self._namespace)
        return None

    def _finish_import(self, statement: ast.stmt, observation: dict[str, Any]) -> None:
        if "error" not in observation:
            # Libraries probe their environment on import, and tolerate a blocked effect.
            for field_name in ("blocked_effect", "changed_names", "restore_keys"):
                observation.pop(field_name, None)
            if isinstance(statement, ast.ImportFrom) and source.is_star_import(statement):
                module = sys.modules[statement.module or ""]
                public_names = [name for name in vars(module) if not name.startswith("_")]
                observation["bound_names"] = list(getattr(module, "__all__", public_names))
        sys.path[:] = [os.path.join(self._project_root, directory) for directory in sys.path]
        self._guard.wrap_database_drivers()

    def _describe_value(self, value: Any, code: str, observation: dict[str, Any]) -> None:
        if value is None:
            observation["alternate_values"] = ["None"]  # As pdb displays it.
            if is_none_significant(self._callee, self._project_root):
                observation.update(returns_none=True, value_code="None")
            return
        observation["value"] = repr(value)[:MAX_CAPTURED_LENGTH]
        is_class_name = inspect.isclass(value) and value.__name__ == code
        if is_class_name or inspect.isroutine(value) or inspect.ismodule(value):
            observation["is_inspection"] = True
            return
        observation["alternate_values"] = _format_as_ipython(value)
        if type(value) is str:
            observation["string_value"] = value[:MAX_CAPTURED_LENGTH]
        serializer = ValueSerializer(self._namespace)
        observation["value_code"] = serializer.try_serialize(value)
        observation["type_code"] = serializer.try_serialize(type(value))
        if observation["value_code"]:
            observation["sorted_code"] = serializer.try_serialize_sorted(value)
        observation["is_unordered"] = serializer.has_unordered
        if serializer.has_set:
            observation["is_nondeterministic"] = True
        _record_requirements(serializer, observation)

    def _describe_warning(self, observation: dict[str, Any]) -> None:
        if self._warning_types:
            serializer = ValueSerializer(self._namespace)
            observation["warning_type"] = serializer.try_serialize(self._warning_types[0])
            _record_requirements(serializer, observation)

    def _describe_error(self, error: BaseException, code: str, observation: dict[str, Any]) -> None:
        serializer = ValueSerializer(self._namespace)
        type_codes = map(serializer.try_serialize, type(error).__mro__)
        observation.update(error=type(error).__name__, type_code=next(filter(None, type_codes)))
        _record_requirements(serializer, observation)
        message = ""
        with suppress(Exception):
            message = str(error)[:MAX_CAPTURED_LENGTH]
        traceback = error.__traceback__
        while traceback and traceback.tb_next:
            traceback = traceback.tb_next
        assert traceback is not None
        frame = traceback.tb_frame
        is_explicit = dis.opname[frame.f_code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        observation.update(
            message=message,
            # The standard library's messages change between versions.
            is_user_message=is_explicit and package not in sys.stdlib_module_names,
            is_typo=_is_typo(error, message, code, is_explicit, frame.f_code.co_filename),
        )


def _is_typo(
    error: BaseException, message: str, code: str, is_explicit: bool, file_name: str
) -> bool:
    """Return True if a mistake in the typed ``code`` caused ``error``, raised in ``file_name``."""
    match error:
        case AttributeError():
            attribute = re.search(r"has no attribute '?(\w+)", message)
            return attribute is not None and attribute[1] in re.findall(r"\w+", code)
        case TypeError():
            is_at_prompt = not is_explicit and file_name == TRANSCRIPT_FILE_NAME
            return is_at_prompt and bool(_WRONG_CALL_MESSAGE.search(message))
        case SyntaxError():
            return error.filename == TRANSCRIPT_FILE_NAME
    return not is_explicit and isinstance(error, NameError | ImportError)


def _record_requirements(serializer: ValueSerializer, observation: dict[str, Any]) -> None:
    observation.setdefault("imports", []).extend(serializer.imports)
    observation.setdefault("required_names", []).extend(serializer.names)


def _format_as_ipython(value: object) -> list[str]:
    """Return the text that IPython displays for ``value``, if it is known not to be the repr."""
    if isinstance(value, type):
        return [f"{value.__module__}.{value.__qualname__}".removeprefix("builtins.")]
    if type(value) is OrderedDict:
        return [f"OrderedDict({list(value.items())})"[:MAX_CAPTURED_LENGTH]]
    return []


def _instrument_echoes(statement: ast.stmt, code: str, observation: dict[str, Any]) -> None:
    """Make ``statement`` print its nested expression statements, as the console does.

    ``observation`` gets a version of ``code`` that prints those that had a value.
    """
    nodes = list(_iter_nested_expressions(statement))
    echoed_nodes: set[ast.Expr] = set()

    def echo_value(value: object, index: int) -> None:
        if value is not None:
            echoed_nodes.add(nodes[index])
            print(repr(value))
            text = source.SourceText(code)
            observation["rewritten_code"] = text.apply_edits(
                (node, f"print(repr({text.get_segment(node)}))") for node in echoed_nodes
            )

    for index, node in enumerate(nodes):
        arguments = [node.value, ast.Constant(index)]
        node.value = ast.Call(ast.Name(_ECHO_HOOK, ast.Load()), arguments, [])
    setattr(builtins, _ECHO_HOOK, echo_value)


def _iter_nested_expressions(node: ast.AST) -> Iterator[ast.Expr]:
    """Yield the expression statements in ``node``, except those in definitions."""
    if isinstance(node, ast.Expr):
        yield node
    elif not isinstance(node, source.DefinitionNode | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _iter_nested_expressions(child)
