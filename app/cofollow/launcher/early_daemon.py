"""Fork the worker daemon from the driver while the JVM starts. That saves a quarter of a small run.

Spark insists on starting a daemon itself. Its own hands its streams and environment to the early
one, and waits. If there is no early one, Spark's own does the work.
"""

import json
import os
import select
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_ADDRESS = "COFOLLOW_EARLY_DAEMON"
_STREAMS = [0, 1, 2]


@contextmanager
def early_daemon(serve: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """In the driver. Call what it yields after the JVM's launch, and before any use of the JVM."""
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        with suppress(OSError):
            address = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "daemon")
            listener.bind(address)
            listener.listen()
            os.environ[_ADDRESS] = address

        def fork() -> None:
            if _ADDRESS not in os.environ or listener.fileno() < 0:
                return
            driver_ends, driver_lives = os.pipe()
            if not os.fork():
                try:
                    _take_over(listener, driver_ends)
                    serve()
                finally:
                    os._exit(0)
            listener.close()
            os.close(driver_ends)
            cleanup.callback(os.close, driver_lives)

        yield fork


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


def _take_over(listener: socket.socket, driver_ends: int) -> None:
    """In the early daemon, which ends here if the driver ends first."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {*map(int, os.listdir("/dev/fd"))} - {nothing, listener.fileno(), driver_ends}:
        os.dup2(nothing, number)  # it must not hold the driver's locks, or keep the JVM alive
    sys.argv[1:] = []
    with listener:
        ready = select.select([listener.fileno(), driver_ends], [], [])[0]
        # A driver that is killed would leave it.
        shutil.rmtree(os.path.dirname(listener.getsockname()), ignore_errors=True)
        if listener.fileno() not in ready:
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
