import ast
from codecs import BOM_UTF8

import pytest

from shortlist.languages.generic import mutation as generic_mutation
from shortlist.languages.python import mutation as python_mutation
from shortlist.model.mutant import MUTATION_KINDS, Mutant
from shortlist.replay.run_filter import RunFilter
from tests.planning.helpers import run_git, write_files

SOURCE = """\
from functools import cache
NAMES = ["é", "b"]
LIMIT = 3

class Base(dict):
    size = 1
    def grow(self): return self.size

@cache
def count(words, least=2):
    found = len(words)  # a + b
    if found < least:
        return 0
    return found + LIMIT""".encode()


def list_mutants(content, path="code.py", support=python_mutation):
    mutations = support.generate_mutations(path, content)
    return [Mutant(path, content, mutation) for mutation in mutations]


def dump_mutated_trees(content):
    return [ast.dump(ast.parse(mutant.new_content)) for mutant in list_mutants(content)]


def test_every_python_kind_is_generated_and_changes_the_syntax_tree():
    expected_kinds = MUTATION_KINDS.keys() - {"macro", "header", "type", "data"}
    assert {mutant.kind for mutant in list_mutants(SOURCE)} == expected_kinds
    assert ast.dump(ast.parse(SOURCE)) not in dump_mutated_trees(SOURCE)


@pytest.mark.parametrize("content", [SOURCE.replace(b"\n", b"\r\n"), BOM_UTF8 + SOURCE])
def test_line_endings_and_a_byte_order_mark_change_no_mutant(content):
    assert dump_mutated_trees(content) == dump_mutated_trees(SOURCE)


def test_a_file_that_does_not_parse_has_no_mutants():
    assert list_mutants(b"def (") == []


def test_applying_each_diff_reproduces_its_mutant(tmp_path):
    data_mutants = list_mutants(b"a 1\nword\n", "data.txt", generic_mutation)
    run_git(tmp_path, "init", "-q", "--template=")
    for mutant in [*list_mutants(SOURCE), *data_mutants]:
        write_files(
            tmp_path, {mutant.path: mutant.old_content, "mutant.diff": mutant.format_diff()}
        )
        run_git(tmp_path, "apply", "mutant.diff")
        file = tmp_path / mutant.path
        assert (file.read_bytes() if file.exists() else None) == mutant.new_content


def test_a_quick_run_skips_only_selected_tests_that_follow_a_failure():
    test_filter = RunFilter(optional_tests=["a", "b", "c"], queues=[["c", "b", "a"]])
    test_filter.record_failure("b")
    assert list(filter(test_filter.should_run, ("a", "c", "unselected"))) == ["c", "unselected"]
