"""The user's spark-submit options, and the command that adds ours beneath them."""

import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cofollow.cli.arguments import COMMANDS
from cofollow.defaults import parse_properties, spark_defaults
from cofollow.errors import CofollowError
from cofollow.units import parse_size

_SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults")
_AS_SETTING = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--driver-memory": "spark.driver.memory",
    "--executor-memory": "spark.executor.memory",
    "--driver-java-options": "spark.driver.extraJavaOptions",
    "--py-files": "spark.submit.pyFiles",
    "--remote": "spark.remote",
    "--name": "spark.app.name",
}
_WITH_VALUE = (
    *(*_AS_SETTING, "--conf", "-c", "--properties-file", "--extra-properties-file", "--jars"),
    *("--packages", "--exclude-packages", "--repositories", "--files", "--archives", "--queue"),
    *("--driver-class-path", "--driver-library-path", "--driver-cores", "--executor-cores"),
    *("--total-executor-cores", "--num-executors", "--proxy-user", "--principal", "--keytab"),
)
_LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.daemon.module": "cofollow.spark.daemon",
}


@dataclass(frozen=True)
class Submission:
    options: list[tuple[str, ...]]
    settings: dict[str, str]  # all that the user or the site chose

    @property
    def is_local(self) -> bool:
        master = self.settings.get("spark.master") or os.environ.get("MASTER", "local")
        return master == "local" or master.startswith("local[")

    @property
    def driver_is_here(self) -> bool:
        return self.settings.get("spark.submit.deployMode") != "cluster"

    @property
    def plain_paths_are_local(self) -> bool:
        sites = ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR", "SPARK_HOME")
        moved = "spark.hadoop.fs.defaultFS" in self.settings or any(map(os.environ.get, sites))
        return self.driver_is_here and not moved

    @property
    def shows_log(self) -> bool:
        verbose = ("--verbose",) in self.options or ("-v",) in self.options
        return verbose or "spark.log.level" in self.settings or not self.driver_is_here

    def arguments(self, defaults: dict[str, str], forced: dict[str, str]) -> list[str]:
        """`forced` extends what the user gave, and `defaults` yields to it."""
        ours = {**spark_defaults(), **(_LOCAL_DEFAULTS if self.is_local else {}), **defaults}
        if not self.shows_log:
            ours["spark.log.level"] = "ERROR"
        ours = {key: value for key, value in ours.items() if key not in self.settings} | forced
        kept = [option for option in self.options if _AS_SETTING.get(option[0]) not in forced]
        return [
            *(word for option in kept for word in option),
            *(word for key, value in ours.items() for word in ("--conf", f"{key}={value}")),
        ]


def spark_home() -> Path:
    package = find_spec("pyspark")
    assert package
    assert package.origin
    home = Path(os.environ.get("SPARK_HOME") or Path(package.origin).parent)
    if not any(home.glob("jars/spark-core_*-4.*.jar")):
        raise CofollowError(f"{home} holds no Spark 4. Correct SPARK_HOME, or unset it.")
    return home


def split_arguments(arguments: list[str]) -> tuple[list[tuple[str, ...]], list[str]]:
    """spark-submit's options, and the command with its own."""
    options: list[tuple[str, ...]] = []
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-h", "--help", "--version"):
        name, equals, value = rest.pop(0).partition("=")
        if name in _SWITCHES:
            options.append((name,))
        elif name not in _WITH_VALUE:
            raise CofollowError(f"{name} is not a spark-submit option. Ours go after the command.")
        elif not equals and (not rest or (rest[0] in COMMANDS and name != "--name")):
            raise CofollowError(f"{name} needs a value.")
        else:
            options.append((name, value if equals else rest.pop(0)))
    return options, rest


def read_submission(options: list[tuple[str, ...]]) -> Submission:
    """Collect the settings in Spark's own order of precedence."""
    given = {option[0]: option[-1] for option in options}
    site = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf") / "spark-defaults.conf"
    reads_site = "--properties-file" not in given or "--load-spark-defaults" in given
    files = [site] if reads_site and site.exists() else []
    for name in ("--properties-file", "--extra-properties-file"):
        files += [Path(option[1]) for option in options if option[0] == name]
    settings = {}
    if "SPARK_DRIVER_MEMORY" in os.environ:
        settings["spark.driver.memory"] = os.environ["SPARK_DRIVER_MEMORY"]
    for file in files:
        settings |= parse_properties(file.read_text(encoding="utf-8"))
    for value in (option[1] for option in options if option[0] in ("--conf", "-c")):
        key, equals, settings[key] = value.partition("=")
        if not equals:
            raise CofollowError(f"--conf takes KEY=VALUE, not {value}.")
    settings |= {key: given[name] for name, key in _AS_SETTING.items() if name in given}
    _check(settings)
    return Submission(options, settings)


def python_environment(submission: Submission) -> dict[str, str]:
    """Our own Python has the packages. Only a cluster's user knows its path on other machines."""
    environment = {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    if submission.driver_is_here:
        environment["PYSPARK_DRIVER_PYTHON"] = sys.executable
    standalone = submission.settings.get("spark.master", "").startswith(("spark:", "local-"))
    if submission.is_local or (standalone and "PYSPARK_PYTHON" not in os.environ):
        environment["PYSPARK_PYTHON"] = sys.executable
    return environment


def _check(settings: dict[str, str]) -> None:
    remote = "spark.remote" in settings or "SPARK_REMOTE" in os.environ
    if remote or settings.get("spark.api.mode") == "connect":
        raise CofollowError("Spark Connect has no RDDs, so use --master.")
    if settings.get("spark.shuffle.manager") == "hash":
        raise CofollowError(
            "Spark has no hash shuffle any more. Leave spark.shuffle.manager alone."
        )
    memory = settings.get("spark.python.worker.memory", "1m")
    if memory[-1:].lower() not in ("k", "m", "g", "t") or parse_size(memory) < 1 << 20:
        raise CofollowError(f"spark.python.worker.memory must be like 512m or 2g, not {memory}.")
