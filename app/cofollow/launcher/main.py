"""`cofollow` and submit.sh: turn whatever happens into an answer or one line, and a status."""

import io
import json
import os
import signal
import sys

from cofollow.errors import CofollowError, ErrorKind
from cofollow.launcher.site import adopt_site
from cofollow.units import printable


def main(is_submitted: bool = False) -> int:
    """`is_submitted` means that spark-submit started this process as the driver."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        if not is_submitted:
            adopt_site()
        from cofollow.launcher.launching import answer  # which imports the site's PySpark

        print(answer(sys.argv[1:], is_submitted), flush=True)
        return 0
    except CofollowError as error:
        return _fail(str(error), error.kind, error.status)
    except BrokenPipeError:  # `| head` came after the result was in place
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _fail(f"{error.filename or 'This run'}: {error.strerror}.", "fault", 1)
    except KeyboardInterrupt:
        return _fail(
            "Interrupted. OUTPUT is as it was, unless the run had just finished.", "fault", 130
        )


def _fail(message: str, kind: ErrorKind, status: int) -> int:
    print(f"cofollow: {printable(message)}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": {"kind": kind, "message": message}}))
    return status
