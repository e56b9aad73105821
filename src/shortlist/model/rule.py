"""The reasons for which a test is selected. The values appear in ``why``, JSON and the docs."""

from enum import StrEnum


class Rule(StrEnum):
    # Tests that run whatever has changed.
    NEW = "new"
    FAILED = "failed"
    PARTIAL = "partial"
    ALWAYS = "always"
    COLLECTION = "collection"
    STORE = "store"
    BASE = "base"
    ALL = "all"
    PREREQUISITE = "prerequisite"

    # Edits in any language.
    STATEMENT = "statement"
    FUNCTION = "function"
    SIGNATURE = "signature"
    FILE = "file"
    SCOPE = "scope"
    CALLER = "caller"

    # Inputs other than source code.
    DATA = "data"
    DIRECTORY = "folder"
    ENVIRONMENT = "environment"
    OPAQUE = "opaque"
    SETTINGS = "settings"
    UNMENTIONED = "unmentioned"

    # Python.
    NAME = "name"
    IMPORT_TIME = "import-time"
    MEMBER = "member"
    CLASS = "class"
    REFLECTION = "reflection"
    FIXTURE = "fixture"
    CONFTEST = "conftest"
    DOCSTRING = "docstring"
    ANNOTATION = "annotation"
    LINE_NUMBER = "line-number"
    IMPORT = "import"
    MODULE = "module"
    LOADED_BY_NAME = "loaded-by-name"
    INTERPRETER = "interpreter"
    DISTRIBUTION = "distribution"

    # C and C++.
    PROTOTYPE = "prototype"
    MACRO = "macro"
    TYPE = "type"
    GLOBAL = "global"
    DIRECTIVE = "directive"
    EXPANSION = "expansion"
    NEW_SOURCE = "new-source"
    UNPARSED = "unparsed"
    UNBUILT = "unbuilt"
    MENTION = "mention"
    UNIT = "unit"
    LINKED = "linked"
