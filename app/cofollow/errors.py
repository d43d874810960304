"""The one error that users are meant to see."""


class CofollowError(ValueError):
    """Bad input or options. The message names the place, the cause and the way out."""
