"""A mutant: a file with one small edit that may break a test."""

from typing import NamedTuple
lazy from difflib import unified_diff

# What each kind of mutation edits.
MUTATION_KINDS = {
    "operator": "an operator in a function",
    "condition": "a negated condition",
    "literal": "a number, string or Boolean in a function",
    "statement": "a statement removed from a function",
    "return": "a function's result",
    "insertion": "a statement added to a function",
    "constant": "a value outside any function",
    "table": "an entry in a list, dictionary or array outside any function",
    "default": "a parameter's default",
    "decorator": "a decorator removed or changed",
    "attribute": "a class attribute, field or enum member",
    "base": "a base class removed",
    "import": "an import removed or redirected",
    "removal": "a function, method or top-level statement removed",
    "addition": "a method that overrides, or a name that shadows a builtin",
    "macro": "a macro's body",
    "header": "a function defined in a header",
    "type": "the type of a typedef or field",
    "data": "a file that isn't code, edited or deleted",
}
FUNCTION_BODY_KINDS = ("operator", "condition", "literal", "statement", "return", "insertion")
MAX_SNIPPET_LENGTH = 40


class Mutation(NamedTuple):
    """The replacement of a byte range."""

    kind: str  # A key of MUTATION_KINDS.
    start: int
    end: int
    replacement: bytes | None  # None deletes the file.


class Mutant(NamedTuple):
    path: str
    old_content: bytes
    mutation: Mutation

    @property
    def kind(self) -> str:
        return self.mutation.kind

    @property
    def new_content(self) -> bytes | None:
        """The mutated content, or None if the file is deleted."""
        _, start, end, replacement = self.mutation
        if replacement is None:
            return None
        return self.old_content[:start] + replacement + self.old_content[end:]

    @property
    def location(self) -> str:
        line_number = self.old_content.count(b"\n", 0, self.mutation.start) + 1
        return f"{self.path}:{line_number}"

    def format_title(self) -> str:
        """Return a one-line description of the edit."""
        _, start, end, replacement = self.mutation
        if replacement is None:
            return "delete the file"
        old_snippet = _format_snippet(self.old_content[start:end])
        new_snippet = _format_snippet(replacement)
        if not old_snippet:
            return f"add {new_snippet}"
        if new_snippet in ("", "pass", ";"):
            return f"remove {old_snippet}"
        return f"{old_snippet} -> {new_snippet}"

    def format_diff(self) -> str:
        """Return the edit as a diff for ``git apply``, or as a notice if the file is binary."""
        if b"\0" in self.old_content:
            return f"Binary file {self.path} changed at byte {self.mutation.start}\n"
        new_content = self.new_content
        old_lines, new_lines = (
            content.decode(errors="replace").splitlines(keepends=True)
            for content in (self.old_content, new_content or b"")
        )
        new_path = "/dev/null" if new_content is None else f"b/{self.path}"
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in unified_diff(old_lines, new_lines, f"a/{self.path}", new_path)
        )


def _format_snippet(code: bytes) -> str:
    one_line = " ".join(code.decode(errors="replace").split())
    snippet = "".join(character if character.isprintable() else "?" for character in one_line)
    if len(snippet) > MAX_SNIPPET_LENGTH:
        return snippet[: MAX_SNIPPET_LENGTH - 3] + "..."
    return snippet
