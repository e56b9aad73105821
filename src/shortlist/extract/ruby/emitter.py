"""Emit a suite as an RSpec file."""

import os
import re
from itertools import batched
from pathlib import Path

from shortlist.extract import syntax
from shortlist.extract.model import (
    AnalyzedStep,
    ExtractionJob,
    GeneratedSuite,
    GeneratedTest,
    StepKind,
    TestGroup,
    collect_bindings,
)
from shortlist.extract.naming import NameAllocator
from shortlist.extract.ruby.analysis import SEPARATOR_VARIABLES
from shortlist.extract.ruby.expectations import format_step
from shortlist.extract.ruby.grammar import format_block, quote_string


def emit_suite(suite: GeneratedSuite, job: ExtractionJob) -> str:
    """Return ``suite`` as the text of the spec file of ``job``."""
    analyzed_steps = suite.list_steps()
    imports = [each.step for each in suite.top_level if each.step.kind is not StepKind.DEFINITION]
    methods = [each.step for each in suite.top_level if each.step.kind is StepKind.DEFINITION]
    loads = [_make_load_relative(step.code, job) for step in imports]
    helpers = [step.code for step in methods]
    # A method that a class calls must be at the top level, as it was in irb. Any other method is a
    # helper of the examples.
    if any(step.deferred_reads & method.binds for step in imports for method in methods):
        loads, helpers = helpers + loads, []
    hooks, hook_requires = _emit_hooks(analyzed_steps)
    preamble, *outer_groups = suite.origin.support if suite.origin else [""]
    keyword = "describe" if outer_groups else "RSpec.describe"
    body = _format_group(
        f"{keyword} {_format_subject(suite.root.title_parts, analyzed_steps)}",
        [*helpers, *hooks, *_emit_group(suite.root, [], set())],
    )
    for heading, setup in reversed(list(batched(outer_groups, 2, strict=True))):
        body = _format_group(heading, [setup, body])
    requires = hook_requires
    is_order_significant = any(re.match(r"\$|gem|load", line) for line in loads)
    if not is_order_significant:
        requires = [line for line in dict.fromkeys(requires + loads) if line.startswith("require")]
    other_loads = [line for line in loads if line not in requires]
    return "\n\n".join(filter(None, [preamble, "\n".join(requires), *other_loads, body])) + "\n"


def get_spec_path(job: ExtractionJob) -> Path:
    """Return the absolute path that the spec file of ``job`` has, or would have."""
    return job.options.project_root / (job.options.output_path or "repl_spec.rb")


def _format_subject(title_parts: list[str], analyzed_steps: list[AnalyzedStep]) -> str:
    """Return the title as a constant if it resolves when the file loads, and else as a string."""
    title = " and ".join(title_parts)
    local_steps = [analyzed for analyzed in analyzed_steps if not analyzed.is_top_level]
    unqualified_use = re.compile(rf"(?<![:\w]){re.escape(title)}\b")
    is_resolvable = (
        re.fullmatch(r"[A-Z]\w*", title)
        and any(unqualified_use.search(analyzed.step.code) for analyzed in local_steps)
        and title not in collect_bindings(local_steps)
    )
    return title if is_resolvable else quote_string(title)


def _make_load_relative(code: str, job: ExtractionJob) -> str:
    """Return ``code`` with a project-relative path made relative to the spec, if that is known."""
    match = re.fullmatch(r"""require[ (]+(['"])(\.\.?/.*?)\1\)?|load[ (]+(['"])(.*?)\3\)?""", code)
    path = match and job.options.project_root / (match[2] or match[4])
    if not path or not job.options.output_path or not path.with_suffix(".rb").exists():
        return code
    relative_path = os.path.relpath(path, get_spec_path(job).parent)
    return f"require_relative {quote_string(relative_path.removesuffix('.rb'))}"


def _emit_hooks(analyzed_steps: list[AnalyzedStep]) -> tuple[list[str], list[str]]:
    """Return the hooks that restore implicit state, and the ``require`` lines that they need."""
    observations = [analyzed.observation for analyzed in analyzed_steps]
    restore_keys = {key for observation in observations for key in observation.restore_keys}
    input_paths = sorted({path for observation in observations for path in observation.input_paths})
    hooks, requires = [], []
    if "environment" in restore_keys:
        hooks.append(_format_restore_hook("ENV.to_h", "ENV.replace(saved)"))
    if "random" in restore_keys:
        hooks.append("after { srand }")
    bound_names = collect_bindings(analyzed_steps)
    for name in SEPARATOR_VARIABLES:
        if name in bound_names:
            hooks.append(_format_restore_hook(name, f"{name} = saved"))
    if input_paths:
        requires.append('require "fileutils"')
    if input_paths or "files" in restore_keys:
        hooks.append(_format_directory_hook(input_paths))
        requires.append('require "tmpdir"')
    return hooks, requires


def _format_restore_hook(state: str, restore: str) -> str:
    return f"around do |example|\n  saved = {state}\n  example.run\nensure\n  {restore}\nend"


def _format_directory_hook(input_paths: list[str]) -> str:
    parents = map(quote_string, sorted(set(map(os.path.dirname, input_paths)) - {""}))
    files = map(quote_string, input_paths)
    lines = [
        *(f"FileUtils.mkdir_p(File.join(directory, {parent}))" for parent in parents),
        *(f"FileUtils.install({file}, File.join(directory, {file}))" for file in files),
        "Dir.chdir(directory) { example.run }",
    ]
    return format_block("around do |example|", [format_block("Dir.mktmpdir do |directory|", lines)])


def _format_group(heading: str, blocks: list[str]) -> str:
    return format_block(f"{heading} do", ["\n\n".join(filter(None, blocks))])


def _emit_group(group: TestGroup, path: list[str], outer_shared_names: set[str]) -> list[str]:
    """Return the members of ``group``, where ``outer_shared_names`` are instance variables."""
    blocks, titles, shared_names = [], NameAllocator(separator=" "), set(outer_shared_names)
    if group.setup:
        used_names, lines = group.find_nested_uses(), []
        for analyzed in group.setup:
            lines += format_step(analyzed, analyzed.setup_assertion, shared_names, used_names)
        blocks.append(format_block("before do", lines))
    for test in group.tests:
        title = titles.allocate_name(_format_title(test))
        test.name = " / ".join([*path, title])
        blocks.append(format_block(f"it {quote_string(title)} do", _emit_body(test, shared_names)))
    for child in group.children:
        keyword, prefix = ("context", "with ") if child.setup else ("describe", "")
        title = titles.allocate_name(prefix + " and ".join(child.title_parts))
        members = _emit_group(child, [*path, title], shared_names)
        blocks.append(_format_group(f"{keyword} {quote_string(title)}", members))
    return blocks


def _emit_body(test: GeneratedTest, group_shared_names: set[str]) -> list[str]:
    shared_names, lines = set(group_shared_names), []
    for analyzed in test.body:
        lines += format_step(analyzed, test.get_assertion(analyzed), shared_names, set())
    return syntax.remove_repeated_assertions(lines, r"expect\(@?\w+\)\.to .*")


def _format_title(test: GeneratedTest) -> str:
    title = ", ".join(test.method_names)
    return title.replace(", raises, ", " raises ").replace("raises, ", "raises ")
