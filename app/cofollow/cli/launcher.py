"""`cofollow` and submit.sh: check what can be checked, then run spark-submit and watch over it."""

import io
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from cofollow.bundle import LAUNCHER_PID, bundled, write_zip
from cofollow.cli import messages
from cofollow.cli.arguments import Invocation, parse_job, parse_show
from cofollow.cli.java import QuickStart, find_java
from cofollow.cli.scratch import own_scratch
from cofollow.cli.submitting import (
    Submission,
    python_environment,
    read_submission,
    spark_home,
    split_arguments,
)
from cofollow.errors import CofollowError
from cofollow.output.publish import check_output, tidy
from cofollow.storage.local import data_files, local_path
from cofollow.units import printable

_JAVA_OPTIONS = ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions")


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        spark_options, arguments = split_arguments(sys.argv[1:])
        if arguments[:1] == ["show"]:
            from cofollow.output.show import show  # only this command needs Arrow here

            print(show(*parse_show(arguments[1:])))
            return 0
        return _launch(parse_job(arguments), read_submission(spark_options), arguments)
    except CofollowError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename or 'This run'}: {error.strerror}.", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted. OUTPUT is as it was, unless the run had just finished.", 130)


def _fail(message: str, status: int) -> int:
    print(f"cofollow: {printable(message)}", file=sys.stderr)
    return status


def _launch(invocation: Invocation, submission: Submission, arguments: list[str]) -> int:
    output = _check_paths(invocation) if submission.plain_paths_are_local else None
    java, home = find_java(), spark_home()
    environment = {**os.environ, **python_environment(submission), "SPARK_HOME": str(home)}
    if submission.driver_is_here:
        environment[LAUNCHER_PID] = str(os.getpid())
    defaults, forced = {"spark.app.name": f"cofollow {arguments[0]}"}, {}
    quick = None
    with ExitStack() as cleanup:
        if output:
            cleanup.callback(_tidy_if_free, output)
        if submission.is_local:
            scratch = cleanup.enter_context(own_scratch(submission.settings.get("spark.local.dir")))
            environment["SPARK_LOCAL_DIRS"] = environment[messages.SCRATCH_FOLDERS] = scratch
            if not any(key in submission.settings for key in _JAVA_OPTIONS):
                quick = QuickStart(java, home, may_save=bool(invocation.output))
                cleanup.enter_context(quick.saving())
                defaults["spark.driver.defaultJavaOptions"] = quick.flags()
        else:
            package = write_zip(cleanup.enter_context(tempfile.TemporaryDirectory())).as_uri()
            theirs = submission.settings.get("spark.submit.pyFiles")
            forced["spark.submit.pyFiles"] = f"{package},{theirs}" if theirs else package
        command = [str(home / "bin" / "spark-submit"), *submission.arguments(defaults, forced)]
        command += [Path(str(bundled("main.py"))).as_uri(), *arguments]
        is_saving = bool(quick and quick.is_saving)
        if is_saving:
            print(
                "The first run also compiles and saves caches. Later ones skip that.",
                file=sys.stderr,
            )
        status = _supervise(command, environment, submission.shows_log, cleanup.callback)
        if quick and is_saving and not status:
            quick.keep()
        return status


def _check_paths(invocation: Invocation) -> Path | None:
    inputs = {location: local_path(location) for location in invocation.inputs()}
    for location, path in inputs.items():
        if path:
            data_files(path, location)
    output = local_path(invocation.output) if invocation.output else None
    if output:
        check_output(output, filter(None, inputs.values()), invocation.options.overwrite)
        tidy(output)
    return output


def _tidy_if_free(output: Path) -> None:
    with suppress(CofollowError):
        tidy(output)


def _supervise(
    command: list[str], environment: dict[str, str], show_log: bool, on_exit: Callable[..., object]
) -> int:
    """Pass on the driver's lines, and keep the end of Spark's log to explain a fault."""
    spark = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    on_exit(_stop, spark)
    log: deque[str] = deque(maxlen=2000)
    assert spark.stdout
    for raw in spark.stdout:
        line = raw.decode(errors="replace").rstrip("\n")
        _, mark, text = line.partition(messages.RESULT[0])
        kind, text = mark + text[:1], text[1:]
        if kind == messages.ERROR:
            return _fail(text, 2)
        if kind == messages.FAULT:
            return _fail(messages.explain_fault("\n".join(log)), 1)
        if mark or show_log:
            stream = sys.stdout if kind == messages.RESULT else sys.stderr
            with suppress(BrokenPipeError):  # `| head` is no reason to lose the result
                print(text if mark else line, file=stream, flush=True)
        if not mark:
            log.append(line)
    return spark.wait() and _fail(messages.explain_fault("\n".join(log)), 1)


def _stop(spark: subprocess.Popen[bytes]) -> None:
    if spark.poll() is not None:
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    processes = [psutil.Process(spark.pid)]
    with suppress(psutil.Error):
        processes += processes[0].children(recursive=True)
    spark.terminate()
    with suppress(subprocess.TimeoutExpired):
        spark.wait(timeout=3)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    spark.wait()
