"""No secret can be read or guessed from a store, and a changed secret still selects its tests."""

import pytest

from shortlist.system.uri import is_uri
from shortlist.workspace.secret_detection import is_secret_variable, may_hold_secret
from tests.privacy.helpers import PASSWORD, create_project, hash_guess, read_store_content

VARIABLE_TEST = "import os\n\ndef test_it():\n    assert os.environ[{!r}] != 'changed'\n"
DSN = f"postgresql://app:{PASSWORD}@db.invalid/shop"
TEAM_KEY = {"SHORTLIST_SECRET_KEY": "a key that the team shares"}


def on_machine(tmp_path, name):
    return {"XDG_STATE_HOME": str(tmp_path / name)}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "swordfish"),
        ("PGPASSWORD", "x"),
        ("MYSQL_PWD", "swordfish"),
        ("AWS_SECRET_ACCESS_KEY", "abc"),
        ("apiKey", "abc"),
        ("DOOR", "481529"),
        ("LICENSE", "Tr0ub4dor"),
        ("DATABASE_URL", DSN),
        ("REDIS", "redis://:abc@localhost"),
        ("CONNECTION", "Server=db;Pwd=abc"),
    ],
)
def test_secret_variable_is_recognized(name, value):
    assert is_secret_variable(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LANG", "en_US.UTF-8"),
        ("TZ", "Europe/Paris"),
        ("PWD", "/srv/shop"),
        ("PATH", "/usr/bin:/opt/tool@2/bin"),
        ("DJANGO_SETTINGS_MODULE", "shop.settings"),
        ("REGION", "eu-west-1"),
        ("DATABASE_URL", "postgresql://localhost:5432/shop"),
        ("USE_TOKEN", "true"),
        ("KEYBOARD", "us"),
        ("GIT_AUTHOR_EMAIL", "test@example.invalid"),
    ],
)
def test_ordinary_variable_is_not_a_secret(name, value):
    assert not is_secret_variable(name, value)


@pytest.mark.parametrize(
    ("path", "content", "is_ignored", "expected"),
    [
        (".env", b"MODE=fast\nLEVEL=2\n", True, True),
        ("pin.txt", b"4815\n", False, True),
        ("local.py", b"def get_password():\n    return 'swordfish'\n", True, True),
        ("draft.py", b"API_TOKEN = 'swordfish'\n", False, True),
        ("draft.py", b"def read(token):\n    token = token.strip()\n", False, False),
        ("_version.py", b"version = '1.2.dev3+g1a2b3c4'\n", True, False),
        ("speedups.so", b"\x7fELF\0password", True, False),
    ],
)
def test_secret_file_is_recognized(path, content, is_ignored, expected):
    assert may_hold_secret(path, content, path.endswith(".py"), is_ignored) == expected


def test_only_ordinary_variables_are_shared_without_a_team_key(tmp_path):
    files = {
        "test_secret.py": VARIABLE_TEST.format("DB_PIN").replace("test_it", "test_secret"),
        "test_mode.py": VARIABLE_TEST.format("MODE"),
    }
    project, variables = create_project(tmp_path, files), {"DB_PIN": "4815", "MODE": "fast"}
    first, second = (variables | on_machine(tmp_path, name) for name in ("first", "second"))
    project.run_with_shortlist(env=first)
    assert not project.run_with_shortlist(env=first).executed_tests
    content = read_store_content(project.root / ".shortlist")
    assert hash_guess("MODE=fast") in content
    assert hash_guess("DB_PIN=4815") not in content

    assert project.run_with_shortlist(env=second | TEAM_KEY).executed_tests == {"test_secret"}
    assert not project.run_with_shortlist(env=first | TEAM_KEY).executed_tests
    assert project.run_with_shortlist(
        env=first | TEAM_KEY | {"DB_PIN": "changed"}
    ).failed_tests == {"test_secret"}


@pytest.mark.parametrize("is_declared", [False, True])
def test_secret_file_has_no_guessable_digest(tmp_path, is_declared):
    files = {
        ".gitignore": ".env\n",
        "test_it.py": "def test_it():\n    with open('.env') as file:\n"
        "        assert 'changed' not in file.read()\n",
    }
    if is_declared:
        files["shortlist.toml"] = '[depends]\n"test_it.py" = [".env"]\n'
    project = create_project(tmp_path, files)
    project.write_files({".env": "PIN=4815\n"})
    project.run_with_shortlist()
    project.write_files({"test_control.py": "def test_control():\n    assert 1\n"})
    assert project.run_with_shortlist().executed_tests == {
        "test_control"
    }  # The next baseline must key the digest again.
    content = read_store_content(project.root / ".shortlist")
    assert hash_guess("PIN=4815\n") not in content
    assert hash_guess(".env" + hash_guess("PIN=4815\n")) not in content
    project.write_files({".env": "PIN=changed\n"})
    assert project.run_with_shortlist().failed_tests == {"test_it"}


def test_secret_typed_into_a_tracked_file_stays_out_of_the_store(tmp_path):
    files = {"settings.py": "PASSWORD = ''\n\ndef get_rate():\n    return 1\n"}
    files["test_it.py"] = "import settings\n\ndef test_it():\n    assert settings.get_rate()\n"
    files["test_other.py"] = "import settings\n\ndef test_other():\n    assert settings\n"
    project = create_project(tmp_path, files)
    project.edit_file("settings.py", "''", repr(PASSWORD))
    project.run_with_shortlist()
    content = read_store_content(project.root / ".shortlist")
    assert PASSWORD not in content
    assert hash_guess((project.root / "settings.py").read_text(encoding="utf-8")) not in content
    project.edit_file("settings.py", "return 1", "return 2")
    assert project.run_with_shortlist().executed_tests == {"test_it"}


def test_secret_argument_has_no_guessable_digest(tmp_path):
    conftest = "def pytest_addoption(parser):\n    parser.addoption('--db-password')\n"
    project = create_project(tmp_path, {"conftest.py": conftest})
    project.run_with_shortlist("--db-password=4815")
    assert "keyed-" in read_store_content(project.root / ".shortlist")
    assert not project.run_with_shortlist("--db-password=4815").executed_tests
    assert project.run_with_shortlist("--db-password=4816").executed_tests == {"test_control"}


@pytest.mark.parametrize("name", ["API_TOKEN", "LICENSE"])
def test_probed_path_is_not_stored_but_still_tracked(tmp_path, name):
    test = f"import os\n\ndef test_it():\n    assert not os.path.exists(os.environ[{name!r}])\n"
    project, environment = create_project(tmp_path, {"test_it.py": test}), {name: PASSWORD}
    project.run_with_shortlist(env=environment)
    assert not project.run_with_shortlist(env=environment).executed_tests
    assert PASSWORD not in read_store_content(project.root / ".shortlist")
    project.write_files({PASSWORD: ""})
    assert project.run_with_shortlist(env=environment).failed_tests == {"test_it"}


@pytest.mark.parametrize("name", ["API_TOKEN", "LICENSE"])
def test_computed_attribute_name_is_not_stored_but_still_tracked(tmp_path, name):
    files = {
        "lib.py": "class Accounts:\n    guest = 1\n",
        "test_it.py": "import os, lib\n\ndef test_it():\n"
        f"    assert not hasattr(lib.Accounts, os.environ[{name!r}])\n",
    }
    project, environment = create_project(tmp_path, files), {name: "Zx81_quartz_55"}
    project.run_with_shortlist(env=environment)
    assert environment[name] not in read_store_content(project.root / ".shortlist")
    project.edit_file("lib.py", "guest", environment[name])
    assert project.run_with_shortlist(env=environment).failed_tests == {"test_it"}


@pytest.mark.parametrize("source", ["variable", "ignored module"])
def test_secret_in_a_test_id_is_concealed(tmp_path, source):
    expression = "os.environ['DATABASE_URL']" if source == "variable" else "local.DATABASE_URL"
    files = {
        ".gitignore": "local.py\n",
        "lib.py": "def get_scheme(dsn):\n    return dsn.partition(':')[0]\n",
        "test_it.py": "import os, pytest, lib, local\n\n"
        f"@pytest.mark.parametrize('dsn', [{expression}, 'postgresql:'])\n"
        "def test_it(dsn):\n    assert lib.get_scheme(dsn) == 'postgresql'\n",
    }
    project = create_project(tmp_path, files)
    project.write_files({"local.py": f"DATABASE_URL = {DSN!r}\n" if source != "variable" else ""})
    environment = {"DATABASE_URL": DSN} if source == "variable" else {}
    assert PASSWORD not in project.run_command("report", env=environment).stdout
    project.run_with_shortlist(env=environment)
    project.write_files({"test_it.py": files["test_it.py"] + "\ndef test_new():\n    pass\n"})
    assert project.run_with_shortlist(env=environment).executed_tests == {"test_new"}

    project.edit_file("lib.py", "[0]", "[2]")
    assert DSN in project.run_command("select", "--format=list", env=environment).stdout
    for output_format in ("html", "markdown"):
        report = project.run_command("report", "--format", output_format, env=environment).stdout
        assert "test_it" in report
        assert PASSWORD not in report
    assert len(project.run_with_shortlist(env=environment).failed_tests) == 2
    assert PASSWORD not in read_store_content(project.root / ".shortlist")


@pytest.mark.parametrize(
    "template",
    [
        "app:{}@db.invalid/shop",
        "app:{}/x@db.invalid",
        "mongodb//app:{}@db.invalid/shop",
        "mongodb:/app:{}@db.invalid/shop",
        "mongo://app:{}@db.invalid/shop",
        "'mongodb://app:{}@db.invalid/shop'",
        "db.invalid/shop?password={}",
    ],
)
def test_mistyped_address_is_neither_a_path_nor_echoed(tmp_path, template):
    project, address = create_project(tmp_path, {}), template.format(PASSWORD)
    outputs = [project.run_with_shortlist(f"--shortlist-store={address}").output]
    for arguments in (["store", "copy", ".shortlist", address], ["export", "-o", address]):
        result = project.run_command(*arguments)
        assert result.returncode == 2
        outputs.append(result.stdout + result.stderr)
    project.write_files({"shortlist.toml": f'store = "{address}"\n'})
    outputs.append(project.run_with_shortlist().output)
    assert PASSWORD not in "".join([*outputs, *map(str, tmp_path.rglob("*"))])


@pytest.mark.parametrize("path", ["builds/job@2/store", "/tmp/12:30/records.db", "mongodb/store"])
def test_unusual_path_is_not_an_address(path):
    assert not is_uri(path)
