"""The Spark settings that matter to this job, and those that only seem to."""

import re
from collections.abc import Mapping

from cofollow.common.package_files import bundled

# Spark's own default stands beside each key that conf/spark-defaults.conf may leave out.
_LIVE = {
    "spark.master": "local[*]",
    "spark.driver.memory": "1g",
    "spark.executor.memory": "1g",
    "spark.python.worker.memory": "512m",
    "spark.memory.fraction": "0.6",
    "spark.memory.storageFraction": "0.5",
    "spark.shuffle.manager": "sort",
    "spark.shuffle.sort.bypassMergeThreshold": "200",
    "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": "unlimited",
    "spark.shuffle.spill.numElementsForceSpillThreshold": "unlimited",
    "spark.shuffle.compress": "true",
    "spark.io.compression.codec": "lz4",
}
_DEAD = {
    "spark.shuffle.memoryFraction": "spark.memory.fraction",
    "spark.shuffle.safetyFraction": "spark.memory.fraction",
    "spark.memory.useLegacyMode": "spark.memory.fraction",
    "spark.storage.memoryFraction": "spark.memory.storageFraction",
    "spark.storage.unrollFraction": "spark.memory.storageFraction",
    "spark.shuffle.spill": "spark.python.worker.memory",
    "spark.shuffle.consolidateFiles": "spark.shuffle.sort.bypassMergeThreshold",
    "spark.hadoop.io.sort.mb": "spark.python.worker.memory",
    "spark.hadoop.mapreduce.task.io.sort.mb": "spark.python.worker.memory",
}


# Spark would listen on every address of the machine, with no password.
LOOPBACK = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


def spark_defaults(master: str | None = None) -> dict[str, str]:
    """Give the Spark settings of the command line, to start a session of your own with.

    They change no result. Pass them as `SparkSession.builder.config(map=...)`.

    Args:
        master: Such as "local[*]". With a local master, Spark does not listen on the network.

    Returns:
        The settings of `conf/spark-defaults.conf`, and the master if one is given.
    """
    settings = parse_properties(bundled("spark-defaults.conf").read_text(encoding="utf-8"))
    if master is None:
        return settings
    return settings | {"spark.master": master} | (LOOPBACK if is_local_master(master) else {})


def parse_properties(text: str) -> dict[str, str]:
    text = re.sub(r"(?m)^[ \t]*[#!].*|\\\r?\n[ \t]*", "", text)  # comments, continued lines
    found = re.findall(r"(?m)^[ \t]*([^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t\r]*$", text)
    return {key: re.sub(r"\\(.)", r"\1", value) for key, value in found}


def settings_in_effect(settings: Mapping[str, str]) -> dict[str, str]:
    """None are known of a session that does not tell."""
    return {key: settings.get(key, default) for key, default in _LIVE.items() if settings}


def dead_key_warnings(settings: Mapping[str, str]) -> list[str]:
    return [
        f"{dead} does nothing in this Spark. The live setting is {live}."
        for dead, live in _DEAD.items()
        if dead in settings
    ]


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def is_dynamic(settings: Mapping[str, str]) -> bool:
    return settings.get("spark.dynamicAllocation.enabled", "").lower() == "true"


def planned_cores(settings: Mapping[str, str]) -> int | None:
    """The tasks that a cluster will run at once when all its executors have come, if it says."""
    limits = [int(settings["spark.cores.max"])] if "spark.cores.max" in settings else []
    key = (
        "spark.dynamicAllocation.maxExecutors"
        if is_dynamic(settings)
        else "spark.executor.instances"
    )
    if 0 < int(settings.get(key, 0)) < 2**31 - 1:
        limits.append(int(settings[key]) * int(settings.get("spark.executor.cores", 1)))
    return max(1, min(limits) // int(settings.get("spark.task.cpus", 1))) if limits else None
