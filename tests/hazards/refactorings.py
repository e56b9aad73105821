"""Rewrites of a case's modules that preserve its behaviour."""

import ast
from collections.abc import Callable


def extract_function_bodies(module: ast.Module) -> None:
    """Move the body of each plain top-level function into a new function that it calls."""
    for index, function in reversed(list(enumerate(module.body))):
        if not isinstance(function, ast.FunctionDef) or ast.get_docstring(function):
            continue
        arguments = function.args
        has_other_parameters = arguments.vararg or arguments.kwarg or arguments.kwonlyargs
        is_generator = any(isinstance(node, ast.Yield) for node in ast.walk(function))
        if not has_other_parameters and not is_generator:
            names = ", ".join(argument.arg for argument in arguments.args)
            helper = ast.parse(f"def _run_{function.name}({names}): pass").body[0]
            helper.body = function.body
            function.body = ast.parse(f"return _run_{function.name}({names})").body
            module.body.insert(index, helper)


def alias_imports(module: ast.Module) -> None:
    """Import each name under another name, and then assign it to the original one."""
    for index, statement in reversed(list(enumerate(module.body))):
        is_future_import = getattr(statement, "module", "") == "__future__"
        if not isinstance(statement, ast.Import | ast.ImportFrom) or is_future_import:
            continue
        for alias in statement.names:
            if alias.name.isidentifier() and not statement.is_lazy:
                name = alias.asname or alias.name
                alias.asname = f"_imported_{name}"
                module.body.insert(index + 1, ast.parse(f"{name} = {alias.asname}").body[0])


def introduce_variables(module: ast.Module) -> None:
    """Pass each returned value, and each value assigned at top level, through a new variable."""

    class ReturnRewriter(ast.NodeTransformer):
        def visit_Return(self, node: ast.Return) -> object:
            return _split_value(node, "_result") if node.value else node

    ReturnRewriter().visit(module)
    for index, statement in reversed(list(enumerate(module.body))):
        if isinstance(statement, ast.Assign):
            module.body[index : index + 1] = [
                *_split_value(statement, "_value"),
                *ast.parse("del _value").body,
            ]


def extract_base_classes(module: ast.Module) -> None:
    """Move the members of each class that has no bases or decorators into a new base class."""
    for index, cls in reversed(list(enumerate(module.body))):
        is_plain = isinstance(cls, ast.ClassDef) and not (cls.bases or cls.keywords)
        if (
            is_plain
            and not cls.decorator_list
            and "__" not in ast.unparse(cls).replace("__init__", "")
        ):
            module.body.insert(index + 1, ast.parse(f"class {cls.name}(_{cls.name}): pass").body[0])
            cls.name = f"_{cls.name}"


REFACTORINGS = [extract_function_bodies, alias_imports, introduce_variables, extract_base_classes]


def refactor_case(case: dict, refactoring: Callable[[ast.Module], None]) -> dict | None:
    """Return ``case`` with ``refactoring`` applied before and after its edit.

    Return None if that changes no file.
    """
    old_files = case["files"]
    new_files = old_files | case.get("write", {})
    for path, old, new in case.get("edit", []):
        new_files[path] = new_files[path].replace(old, new)
    refactored_old, refactored_new = (
        {path: _refactor_text(path, text, refactoring) for path, text in files.items()}
        for files in (old_files, new_files)
    )
    if refactored_old == old_files:
        return None
    written = {
        path: text for path, text in refactored_new.items() if text != refactored_old.get(path)
    }
    return case | {"files": refactored_old, "edit": [], "write": written, "spares": []}


def _refactor_text(path: str, text: str, refactoring: Callable[[ast.Module], None]) -> str:
    if not path.endswith(".py") or "test" in path:
        return text
    module = ast.parse(text)
    original = ast.unparse(module)
    refactoring(module)
    refactored = ast.unparse(ast.fix_missing_locations(module))
    return text if refactored == original else refactored + "\n"


def _split_value(statement: ast.Return | ast.Assign, name: str) -> list[ast.stmt]:
    assignment = ast.Assign([ast.Name(name, ast.Store())], statement.value, lineno=0)
    statement.value = ast.Name(name, ast.Load())
    return [assignment, statement]
