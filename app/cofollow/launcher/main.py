"""`cofollow` and submit.sh: turn whatever happens into an answer or one line, and a status."""

import io
import json
import os
import signal
import sys
from typing import NoReturn

from cofollow.common.errors import CofollowError, ErrorKind
from cofollow.common.units import printable
from cofollow.launcher.site import adopt_site


def main(is_submitted: bool = False) -> int:
    """`is_submitted` means that spark-submit started this process as the driver."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if is_submitted and "--json" in sys.argv:  # spark-submit would mix it into stdout
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    interrupts = []

    def interrupt(number: int, _: object) -> None:
        """Noted, as what it breaks may swallow it, and then fail with another error."""
        interrupts.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # see `keep_freed_memory`
    try:
        _print(_answer(sys.argv[1:], is_submitted))
        return 0
    except BaseException as error:
        if interrupts or isinstance(error, KeyboardInterrupt):
            message = "Interrupted. OUTPUT is as it was, unless the run had just finished."
            return _fail([message], "fault", 130)
        if isinstance(error, CofollowError):
            return _fail(error.lines(), error.kind, error.status)
        if isinstance(error, OSError):
            return _fail([f"{error.filename or 'This run'}: {error.strerror}."], "fault", 1)
        raise


def main_and_exit() -> NoReturn:
    if sys.argv[1:2] == ["show"]:
        sys.meta_path.insert(0, _WithoutPandas())
    sys.exit(main())


class _WithoutPandas:
    """pyarrow imports pandas wherever it can, and `show` saves two fifths by doing without."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _answer(arguments: list[str], is_submitted: bool) -> str:
    """Each way imports only what it needs."""
    if arguments[:1] == ["show"]:
        from cofollow.launcher.showing import answer_show

        return answer_show(arguments[1:])
    if not is_submitted:
        adopt_site()
    from cofollow.launcher.launching import answer  # which imports the site's PySpark

    return answer(arguments, is_submitted)


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # `| head` came after the result was in place
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(lines: list[str], kind: ErrorKind, status: int) -> int:
    print("cofollow: " + "\n".join(map(printable, lines)), file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": {"kind": kind, "message": "\n".join(lines)}}))
    return status
