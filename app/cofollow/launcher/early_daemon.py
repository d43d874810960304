"""Start the worker daemon while the JVM starts, and not after it. That saves about two seconds.

Spark insists on starting a daemon itself. Its own hands its streams and environment to the early
one, and waits. If there is no early one, Spark's own does the work.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_ADDRESS = "COFOLLOW_EARLY_DAEMON"
_STREAMS = [0, 1, 2]
_AS_SPARK_SETS = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


@contextmanager
def early_daemon(module: str) -> Iterator[None]:
    """In the driver. The daemon gets the listening socket's number as its argument."""
    with ExitStack() as cleanup:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            address = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "daemon")
            listener.bind(address)
            listener.listen()
            daemon = subprocess.Popen(
                [sys.executable, "-m", module, str(listener.fileno())],
                env=_AS_SPARK_SETS | dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)),
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            cleanup.callback(daemon.stdin.close)  # type: ignore[union-attr]
            os.environ[_ADDRESS] = address
        yield


def hand_over() -> bool:
    """In Spark's own daemon. True once the early one has served in its place, and ended."""
    with suppress(KeyError, OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(os.environ[_ADDRESS])
        socket.send_fds(line, [b"s"], _STREAMS)
        line.sendall(json.dumps(dict(os.environ)).encode() + b"\n")
        if line.recv(1):
            line.recv(1)
            return True
    return False


def take_over(listener_number: int) -> None:
    """In the early daemon, which ends here if the driver ends first."""
    with socket.socket(fileno=listener_number) as listener:
        if listener not in select.select([listener, sys.stdin], [], [])[0]:
            sys.exit()
        line = listener.accept()[0]
    streams = socket.recv_fds(line, 1, len(_STREAMS))[1]
    with line.makefile() as text:
        os.environ.update(json.loads(text.readline()))
    sys.path += [
        path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path not in sys.path
    ]
    for received, number in zip(streams, _STREAMS, strict=True):
        os.dup2(received, number)
        os.close(received)
    line.sendall(b"y")
    line.detach()  # open for as long as this process lives
