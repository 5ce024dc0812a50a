"""Targets for atheris. Each takes bytes and asserts what its parser promises."""
