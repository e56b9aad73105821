"""Find the tests that an edit to C or C++ source can break.

``edits`` is the entry point. ``tokens``, ``splitter`` and ``parser`` turn a file into
``declarations``. ``diff`` compares two versions of a file, ``rules`` propagates the differences
through the ``source_index``, and ``marker`` marks the affected records.
"""
