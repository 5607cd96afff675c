"""The programs that some tests need beside Python."""

import os
import shutil

import pytest


def program(*names):
    """The path of the first on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or leave_out(f"{' or '.join(names)} on PATH")


def leave_out(need):
    """Skips the test, and in CI fails it."""
    message = f"LEFT OUT: this needs {need}"
    return pytest.fail(message, pytrace=False) if os.environ.get("CI") else pytest.skip(message)
