"""Rules for the source that ruff and mypy can't state."""

from tests.sweeps import ROOT


def test_only_evolve_copies_a_model_by_string_keys():
    """mypy can't check what `model_copy` is given. Use a named transition, or `evolve`."""
    files = (path for root in ("operator", "trainer_image") for path in (ROOT / root).rglob("*.py"))
    users = {path.relative_to(ROOT).as_posix() for path in files if b"model_copy" in path.read_bytes()}
    assert users == {"operator/scalingsweep/api/base.py"}
