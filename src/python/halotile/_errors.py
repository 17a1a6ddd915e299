"""The library's statuses as exceptions."""


class Error(RuntimeError):
    """A run failed. The message names the cause and the remedy."""

    __module__ = "halotile"


class UsageError(Error, ValueError):
    """An argument is wrong, past a limit, or not supported."""

    __module__ = "halotile"


class VerificationError(Error):
    """A result differs from the reference."""

    __module__ = "halotile"


def create_error(status: int, message: str) -> Error:
    """`status` is an enum halotile_status."""
    return {2: UsageError, 3: VerificationError}.get(status, Error)(message)
