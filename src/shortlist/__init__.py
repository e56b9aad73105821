"""Run only the tests that a change can break.

PYTEST_DONT_REWRITE, or pytest warns in each process that has imported this package first.
"""


def load_ipython_extension(shell: object) -> None:
    """Start recording ``shell``. IPython calls this for ``%load_ext shortlist``."""
    # Not a lazy import: this module is loaded in every recorded process, where a library that
    # scans module attributes, such as pyfakefs, would trigger the import during a test.
    from shortlist.extract.python.ipython import attach_recorder

    attach_recorder(shell)
