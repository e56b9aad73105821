"""Record C and C++ programs.

Lines come from a gcov build, functions from ``-finstrument-functions`` hooks, and files, variables
and processes from a preloaded library. Start reading at ``recorder``.
"""
