"""Text from a trainer, made safe to show."""

import re
from typing import Annotated

from pydantic import AfterValidator

_CONTROLS = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|(?:\x1b\]|\x9d)[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)"  # titles, links and the clipboard
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # any other control but tab and newline
)


def printable(text: str) -> str:
    """Without the escape codes and control characters that a terminal would obey."""
    return _CONTROLS.sub("", text)


# Also cleans what an earlier release stored.
Printable = Annotated[str, AfterValidator(printable)]
