"""Keys, which name the inputs that a test can depend on.

A key is ``kind:subject``. A path is relative to the project root with ``/`` as its separator, or
absolute if it lies outside. A key's *digest* represents the input's state: when the digest changes,
the input has changed. Stores hold these strings, so only a migration may alter them.
"""

from hashlib import file_digest, sha256

CODE = "code:"  # A source file. Records hold the lines that ran, and the store holds its text.
FILE = "file:"  # The bytes of a file.
STAT = "stat:"  # Whether a path is a file, a directory or missing, and a link's target.
DIR = "dir:"  # The entries of a directory.
ENV = "env:"  # An environment variable, or with a * all that match the pattern.
ENVIRONMENT_WALK = ENV + "*"  # Every variable, except those that only identify a run.
TREE = "tree:"  # Every file of the project, or those that match a glob.
NAMES = "names:"  # A list of paths, to which a new file is a change. The digest is the list itself.
VALUE = "value:"  # A value that only the suite can compute, such as its arguments.
DEPENDS_SETTING = VALUE + "the [depends] setting"  # For imported tests, in any suite.

PYTHON = "python:"  # The interpreter.
STARTUP = "startup:"  # The ``.pth`` and ``.start`` files in the site directories.
DIST = "dist:"  # An installed distribution, or with * the list of them.
ENTRY_POINTS = "entrypoints:"  # The installed entry points of a group, or with * of all groups.
MODULE = "module:"  # Whether a module that failed to import now exists outside the project.
MODULES = "modules:"  # The importable names in a directory. The digest is the list itself.
PYTEST = "pytest:"  # The pytest settings in a directory, or with no directory the plugins.

# Scopes and tags link rows to each other, or to a name. They have no state, and an empty digest.
SCOPE = "scope:"  # The row depends on the scope of this name.
TAG = "tag:"
LOADED = "tag:loaded:"  # The row ran this module's top level itself.
IMPORTED = "tag:imported:"  # Collecting this row's file imports the module.
FIXTURE = "tag:fixture:"  # The test requests a fixture of this name.
IDENTIFIER = "tag:word:"  # Code that the row compiled at run time, such as a doctest, has the name.
# The row looked up a computed name. The module (``path``) or class (``path::Qualified.Name``)
# follows, then a tab and the name: ``prefix*``, ``*`` for any, or ``?`` for any that exists.
LOOKUP = "tag:lookup:"
DOCTEST = "tag:doctest"  # The row ran examples from a docstring.

ABSENT = "absent"
UNSTABLE = "unstable"  # The input changed while tests ran, so no state of it counts as tested.

DIGEST_LENGTH = 24


def hash_bytes(content: bytes) -> str:
    """Return the digest of ``content``, which is also its blob id in a store."""
    return sha256(content).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: str) -> str:
    """Return ``hash_bytes`` of the content of the file at ``path``."""
    with open(path, "rb", buffering=0) as file:
        return file_digest(file, sha256).hexdigest()[:DIGEST_LENGTH]


def split_key(key: str) -> tuple[str, str]:
    """Return the kind of ``key``, with its colon, and the subject."""
    subject_index = key.index(":") + 1
    return key[:subject_index], key[subject_index:]
