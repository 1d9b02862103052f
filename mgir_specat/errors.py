"""How the library speaks to its user."""

import logging

# What was assumed on the user's behalf goes here as a warning; the command line prints it to stderr.
notes = logging.getLogger("mgir_specat")


def is_out_of_memory(error: Exception) -> bool:
    """Judged by name and message, so as not to import torch."""
    is_torchs = type(error).__name__ == "OutOfMemoryError" or "allocate memory" in str(error)
    return is_torchs or isinstance(error, MemoryError)


class InputError(ValueError):
    """A user's mistake. The message names the file or option and the cure."""
