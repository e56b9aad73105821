"""Suites whose tests are processes: CTest, GoogleTest and arbitrary commands."""
