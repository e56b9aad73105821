"""An attached SQLite database is an input."""

import sqlite3
from contextlib import closing

import pytest

from tests.python.helpers import ForkedProject, Project
from tests.recording.helpers import assert_failure_is_detected, record_tests, run_shell

CONNECT = "db = sqlite3.connect(':memory:', uri=True)"
LITERAL = "db.execute(\"ATTACH 'the rates.db' AS r\")"
TRACED_STATEMENTS = {
    "literal": f"{CONNECT}; {LITERAL}",
    "script": f"{CONNECT}; {LITERAL.replace('execute', 'executescript')}",
    "parameter": f"{CONNECT}; db.cursor().execute('ATTACH ? AS r', ['the rates.db'])",
    "expression": f"{CONNECT}; db.execute(\"ATTACH 'the ' || 'rates.db' AS r\")",
    "uri": f"{CONNECT}; db.execute(\"ATTACH 'file:the%20rates.db?mode=ro' AS r\")",
    "connected by uri": "db = sqlite3.dbapi2.connect('file:the%20rates.db', uri=True)",
}
UNTRACED_STATEMENTS = {
    "own authorizer": f"{CONNECT}; db.set_authorizer(lambda *_: 0); {LITERAL}",
    "constructor": f"db = sqlite3.Connection(':memory:'); {LITERAL}",
}
STATEMENTS = TRACED_STATEMENTS | UNTRACED_STATEMENTS
QUERY = "assert db.execute('SELECT amount FROM rate').fetchall() == [(5,)]; db.close()"


def write_rate(path, amount):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            f"DROP TABLE IF EXISTS rate; CREATE TABLE rate AS SELECT {amount} amount"
        )


def create_project(parent, body, project_class=ForkedProject):
    test = f"import sqlite3, subprocess, sys\ndef test_it():\n    {body}\n"
    project = project_class(parent, {"test_it.py": test})
    write_rate(project.root / "the rates.db", 5)
    run_shell(project, "sleep 0.03")
    return project


@pytest.mark.parametrize("name", STATEMENTS)
def test_changed_database_selects_the_test(name, tmp_path):
    project = create_project(tmp_path, f"{STATEMENTS[name]}; {QUERY}")
    record_tests(project)
    if name in TRACED_STATEMENTS:
        project.write_files({"notes.txt": ""})
        assert not project.run_with_shortlist().executed_tests
    write_rate(project.root / "the rates.db", 6)
    assert_failure_is_detected(project)


def test_database_attached_by_a_child(tmp_path):
    source = f"import sqlite3; {STATEMENTS['parameter']}; {QUERY}"
    body = f"subprocess.run([sys.executable, '-c', {source!r}], check=True)"
    project = create_project(tmp_path, body, Project)
    record_tests(project)
    write_rate(project.root / "the rates.db", 6)
    assert_failure_is_detected(project)


def test_link_attached_by_parameter(tmp_path):
    project = create_project(
        tmp_path, f"{CONNECT}; db.execute('ATTACH ? AS r', ('link',)); {QUERY}"
    )
    write_rate(project.root / "other.db", 6)
    run_shell(project, "ln -s 'the rates.db' link && sleep 0.03")
    record_tests(project)
    run_shell(project, "ln -sf other.db link")
    assert_failure_is_detected(project)
