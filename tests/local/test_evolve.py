"""mypy, set up as the project sets it up, checks the changes that `evolve` makes."""

import re
import subprocess
import sys

from tests.sweeps import ROOT

PROGRAM = """
from typing import Any, ClassVar, Self

from scalingsweep.api.base import Model, evolve


class Parent(Model):
    kinds: ClassVar[int] = 2
    attempts: int = 0

    @property
    def tried(self) -> bool:
        return self.attempts > 0

    def right(self) -> Self:
        return evolve(self, attempts=1)

    def wrong(self) -> Self:
        return evolve(self, atempts=1)  # call-arg


class Child(Parent):
    loss: float | None = None


def change(parent: Parent, child: Child, unknown: Any) -> Child:
    evolve(child, attempts="1")  # arg-type
    evolve(child, attempts=None)  # arg-type
    evolve(child, los=2.5)  # call-arg
    evolve(parent, loss=2.5)  # call-arg
    evolve(child, tried=True)  # call-arg
    evolve(child, kinds=3)  # call-arg
    evolve(unknown, attempts=1)  # misc
    return evolve(child, attempts=1, loss=None)
"""


def test_a_misspelt_field_or_a_wrong_type_is_an_error(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    check = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    found = re.findall(r"program\.py:(\d+): error: .*\[([-a-z]+)\]", check.stdout)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
