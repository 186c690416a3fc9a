"""The exit codes, and the errors that lead to them."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILURE = 1
    BAD_INPUT = 2
    CANNOT_RUN = 3


EXIT_CODES = {"pass": Exit.OK, "fail": Exit.FAILURE, "incomplete": Exit.CANNOT_RUN}


class HarnessError(Exception):
    """An error that is reported by its message alone, with no traceback."""

    exit_code = Exit.CANNOT_RUN


class InputError(HarnessError):
    """Bad arguments or input. The message names the file, the line and the cause."""

    exit_code = Exit.BAD_INPUT


class CannotRunError(HarnessError):
    """Something that the run needs is missing or broken. The message says how to get it."""


class BuildError(CannotRunError):
    """Native code failed to configure or compile."""
