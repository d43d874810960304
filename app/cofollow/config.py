"""The options of a --config file."""

import tomllib
from pathlib import Path
from typing import Any

from cofollow.commands import COMMANDS
from cofollow.common.errors import CofollowError
from cofollow.options.output import OutputOptions


def read_config(path: str, name: str) -> dict[str, Any]:
    """Top-level keys hold for every command that takes them, and a table for its own."""
    try:
        config = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CofollowError(f"--config {path} cannot be read: {error}", "usage") from None
    takes = {one: {*COMMANDS[one].kinds(), *OutputOptions.kinds()} for one in COMMANDS}
    tables = {one: config.pop(one) for one in COMMANDS if isinstance(config.get(one), dict)}
    unknown = [key for key in config if not any(key in keys for keys in takes.values())]
    unknown += [f"{one}.{key}" for one in tables for key in tables[one] if key not in takes[one]]
    if unknown:
        message = f"{path} has the unknown key {unknown[0]}. Keys are spelt like min_followers."
        raise CofollowError(message, "usage")
    shared = {key: value for key, value in config.items() if key in takes[name]}
    return shared | tables.get(name, {})
