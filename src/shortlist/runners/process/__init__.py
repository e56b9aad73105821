"""Suites that start one process for each test."""
