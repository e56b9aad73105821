import signal

import pytest

# A background job starts out ignoring Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_secret_key(tmp_path_factory):
    """Keep the key for digests of secrets out of the user's home directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def long_planning_deadline():
    """Keep the selections that tests assert independent of the machine's speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHORTLIST_PLANNING_SECONDS", "60")
        yield
