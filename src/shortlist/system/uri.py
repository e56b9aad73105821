"""Tell a URI, which may contain a password, from a path."""

import os
import re

_URI_PATTERN = (
    r"(?i)://"
    r"|(^|[\s/=\"'<])mongo(db)?(\+srv)?(:|;/|//)"  # A mistyped scheme.
    r"|^[\"'<]?mongo(db)?(\+srv)?/[^/]*@"
    r"|:[^/]*@|^[^/]*:.*@"  # A login without a scheme.
    r"|\?.*=|(password|pwd)="  # Options without a scheme.
)


def is_uri(location: str) -> bool:
    """Return True if ``location`` is meant as a URI, even a mistyped one.

    Used as a path, it would put its password on disk. A path that exists is never a URI.
    """
    if "://" in location:
        return True
    if not re.search(r"[:?=;]|//", location) or not re.search(_URI_PATTERN, location):
        return False
    directory = os.path.dirname(location)
    is_in_existing_directory = os.path.isdir(directory) and not re.search(
        _URI_PATTERN, os.path.basename(location)
    )
    return not (os.path.exists(location) or is_in_existing_directory)
