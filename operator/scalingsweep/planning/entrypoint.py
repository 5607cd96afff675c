"""The shell wrapper that does for a user's own trainer what the built-in one does itself.

It keeps the result in the run's folder, so that a run whose Job is lost isn't trained again. It never
reports success after SIGTERM. And it shortens a result that is too large to be handed back whole.
"""

from pathlib import PurePath

from scalingsweep.api.contract import INTERRUPTED_EXIT_CODE, RESULT_FILE, RESULT_VARIABLE
from scalingsweep.api.reasons import Reason
from scalingsweep.api.task import Task

# The folder is the trainer's, and it may keep an interim result.json there.
KEPT_FILE = ".scalingsweep-result.json"

# sed has no JSON parser, so it drops escapes, and then turns strings, lists and inner objects into null.
_ONLY_NUMBERS = (
    r"""tr -d '\n\r' <"$kept" | sed -E -e 's/\\.//g' -e 's/:[[:space:]]*"[^"]*"/:null/g'"""
    r""" -e :again -e 's/\[[^][]*]/null/g' -e 's/:[[:space:]]*[{][^{}]*[}]/:null/g' -e 't again'"""
)

ENTRYPOINT = f"""\
folder=$1 kept="$1/{KEPT_FILE}" max_bytes=$3
mkdir -p "$folder" || exit
[ "$2" = reuse ] || rm -f "$kept"
shift 3
hand_back() {{
  [ $(wc -c <"$kept") -gt $max_bytes ] && short=$({_ONLY_NUMBERS}) && printf %s "$short" && return
  cat "$kept"
}} >"${RESULT_VARIABLE}"
[ -s "$kept" ] && hand_back && exit
trap 'stopped=1; kill -TERM $! 2>/dev/null' TERM
"$@" &
wait $!
code=$?
[ -n "$stopped" ] && wait
[ -n "$stopped" ] && exit {INTERRUPTED_EXIT_CODE}
if [ $code = 0 ] && [ -s "${RESULT_VARIABLE}" ]; then
  cat "${RESULT_VARIABLE}" >"$kept.new" && mv "$kept.new" "$kept" && hand_back &&
    cat "$kept" >"$folder/{RESULT_FILE}"
fi
exit $code
"""


def entrypoint_for(task: Task, folder: PurePath, max_bytes: int) -> list[str]:
    """The start of a command line that runs a user's own trainer."""
    stored_result = "discard" if task.reason == Reason.BAD_RESULT else "reuse"
    return ["sh", "-c", ENTRYPOINT, "scalingsweep", str(folder), stored_result, str(max_bytes)]
