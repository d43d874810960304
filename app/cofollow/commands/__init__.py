"""One file for each command. A new one needs just its file and a line here."""

from cofollow.commands.after import After
from cofollow.commands.audience import Audience
from cofollow.commands.base import Command
from cofollow.commands.evaluate import Evaluate
from cofollow.commands.groups import Groups
from cofollow.commands.overlap import Overlap
from cofollow.commands.pairs import Pairs
from cofollow.commands.recommend import Recommend
from cofollow.commands.rules import Rules
from cofollow.commands.similar import Similar
from cofollow.commands.stats import Stats

_ALL: tuple[type[Command], ...] = (
    Stats,
    Pairs,
    Rules,
    Similar,
    After,
    Recommend,
    Audience,
    Evaluate,
    Groups,
    Overlap,
)
COMMANDS = {command.name: command for command in _ALL}
