"""The user's spark-submit options, and the command that adds ours beneath them."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from cofollow.common.errors import CofollowError
from cofollow.common.units import parse_size
from cofollow.launcher.arguments import COMMAND_NAMES
from cofollow.launcher.site import conf_folder
from cofollow.spark.conf import LOOPBACK, is_local_master, parse_properties, spark_defaults
from cofollow.spark.executor_memory import (
    as_setting,
    has_containers,
    needed_overhead,
    tasks_of_an_executor,
)

_SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults")
_AS_SETTING = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--driver-memory": "spark.driver.memory",
    "--executor-memory": "spark.executor.memory",
    "--driver-java-options": "spark.driver.extraJavaOptions",
    "--executor-cores": "spark.executor.cores",
    "--py-files": "spark.submit.pyFiles",
    "--remote": "spark.remote",
    "--name": "spark.app.name",
}
_WITH_VALUE = (
    *(*_AS_SETTING, "--conf", "-c", "--properties-file", "--extra-properties-file", "--jars"),
    *("--packages", "--exclude-packages", "--repositories", "--files", "--archives", "--queue"),
    *(
        "--driver-class-path",
        "--driver-library-path",
        "--driver-cores",
    ),
    *("--total-executor-cores", "--num-executors", "--proxy-user", "--principal", "--keytab"),
)
_OWN_SESSION = {
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",  # before Spark 4, a value that cannot be read became null
}
_QUICK_WORKERS = {
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.daemon.module": "cofollow.launcher.daemon",
}
_OVERHEADS = ("memoryOverhead", "memoryOverheadFactor", "pyspark.memory")


@dataclass(frozen=True)
class Submission:
    options: list[tuple[str, ...]]
    settings: dict[str, str]  # all that the user or the site chose

    @property
    def master(self) -> str:
        return self.settings.get("spark.master") or os.environ.get("MASTER", "local")

    @property
    def is_local(self) -> bool:
        return is_local_master(self.master)

    @property
    def has_our_workers(self) -> bool:
        """They are on this machine, with this Python and this environment."""
        own = ("spark.pyspark.python", "spark.python.daemon.", "spark.executorEnv.")
        return self.is_local and not any(key.startswith(own) for key in self.settings)

    @property
    def driver_is_here(self) -> bool:
        return self.settings.get("spark.submit.deployMode") != "cluster"

    @property
    def plain_paths_are_local(self) -> bool:
        sites = ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR", "SPARK_HOME")
        moved = "spark.hadoop.fs.defaultFS" in self.settings or any(map(os.environ.get, sites))
        return self.driver_is_here and not moved

    @property
    def has_metastore(self) -> bool:
        sites = (os.environ.get(name) for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR"))
        folders = [conf_folder(), *(Path(site) for site in sites if site)]
        is_set = any(key.endswith("hive.metastore.uris") for key in self.settings)
        return is_set or any((folder / "hive-site.xml").exists() for folder in folders)

    @property
    def shows_log(self) -> bool:
        verbose = is_verbose(self.options)
        return verbose or "spark.log.level" in self.settings or not self.driver_is_here

    def defaults(self) -> dict[str, str]:
        """Our settings, for the keys that neither the user nor the site has set."""
        ours = spark_defaults() | _OWN_SESSION
        ours |= LOOPBACK if self.is_local else self._container_defaults(ours)
        if self.has_metastore:  # as Spark's own shells do
            ours["spark.sql.catalogImplementation"] = "hive"
        return {key: value for key, value in ours.items() if key not in self.settings}

    def arguments(self, defaults: dict[str, str], package: Path | None = None) -> list[str]:
        """Our settings yield to the user's. `package` goes before the user's own --py-files."""
        ours = self.defaults() | defaults | (_QUICK_WORKERS if self.is_local else {})
        if not self.shows_log:
            ours["spark.log.level"] = "ERROR"
        ours = {key: value for key, value in ours.items() if key not in self.settings}
        words = [word for option in self.options for word in option]
        words += [word for key, value in ours.items() for word in ("--conf", f"{key}={value}")]
        if package:
            files = filter(None, [package.as_uri(), self.settings.get("spark.submit.pyFiles")])
            words += ["--py-files", ",".join(files)]
        return words

    def environment(self) -> dict[str, str]:
        """Our own Python has the packages. Only a cluster's user knows its path elsewhere."""
        if self.is_local:
            # Or else a random.py in the current folder would be run in place of Python's own.
            return {"PYSPARK_PYTHON": sys.executable, "PYTHONSAFEPATH": "1"}
        python = self.settings.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON")
        is_standalone = self.master.startswith(("spark:", "local-"))
        return {"PYSPARK_PYTHON": python or (sys.executable if is_standalone else "python3")}

    def _container_defaults(self, ours: dict[str, str]) -> dict[str, str]:
        """YARN and Kubernetes kill an executor whose Python workers outgrow its overhead."""
        is_set = any(f"spark.executor.{key}" in self.settings for key in _OVERHEADS)
        if is_set or not has_containers(self.master):
            return {}
        worker = parse_size((ours | self.settings)["spark.python.worker.memory"])
        overhead = needed_overhead(tasks_of_an_executor(self.settings), worker)
        return {"spark.executor.memoryOverhead": as_setting(overhead)}


def split_arguments(arguments: list[str]) -> tuple[list[tuple[str, ...]], list[str]]:
    """spark-submit's options, and the command with its own."""
    options: list[tuple[str, ...]] = []
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-h", "--help", "--version"):
        name, equals, value = rest.pop(0).partition("=")
        if name in _SWITCHES:
            options.append((name,))
        elif name not in _WITH_VALUE:
            raise CofollowError(
                f"{name} is not a spark-submit option. Ours go after the command.", "usage"
            )
        elif not equals and (not rest or (rest[0] in COMMAND_NAMES and name != "--name")):
            raise CofollowError(f"{name} needs a value.", "usage")
        else:
            options.append((name, value if equals else rest.pop(0)))
    return options, rest


def is_verbose(options: list[tuple[str, ...]]) -> bool:
    return ("--verbose",) in options or ("-v",) in options


def read_submission(options: list[tuple[str, ...]]) -> Submission:
    """Collect the settings in Spark's own order of precedence."""
    given = {option[0]: option[-1] for option in options}
    site = conf_folder() / "spark-defaults.conf"
    reads_site = "--properties-file" not in given or "--load-spark-defaults" in given
    files = [site] if reads_site and site.exists() else []
    for name in ("--properties-file", "--extra-properties-file"):
        files += [Path(option[1]) for option in options if option[0] == name]
    memories = {
        f"spark.{one}.memory": f"SPARK_{one.upper()}_MEMORY" for one in ("driver", "executor")
    }
    settings = {key: os.environ[name] for key, name in memories.items() if name in os.environ}
    for file in files:
        settings |= parse_properties(file.read_text(encoding="utf-8"))
    for value in (option[1] for option in options if option[0] in ("--conf", "-c")):
        key, equals, settings[key] = value.partition("=")
        if not equals:
            raise CofollowError(f"--conf takes KEY=VALUE, not {value}.", "usage")
    settings |= {key: given[name] for name, key in _AS_SETTING.items() if name in given}
    _check(settings)
    return Submission(options, settings)


def _check(settings: dict[str, str]) -> None:
    remote = "spark.remote" in settings or "SPARK_REMOTE" in os.environ
    if remote or settings.get("spark.api.mode") == "connect":
        raise CofollowError(
            "The command line starts a Spark of its own, so use --master. Over Spark Connect, call "
            "cofollow.run in your session.",
            "usage",
        )
    if settings.get("spark.shuffle.manager") == "hash":
        raise CofollowError(
            "Spark has no hash shuffle any more. Leave spark.shuffle.manager alone.", "usage"
        )
    memory = settings.get("spark.python.worker.memory", "1m")
    if not re.fullmatch(r"(?i)\d+[kmgt]", memory) or parse_size(memory) < 1 << 20:
        raise CofollowError(
            f"spark.python.worker.memory must be like 512m or 2g, not {memory}.", "usage"
        )
