"""How the library speaks to its user."""

import logging

# What was assumed on the user's behalf goes here as a warning; the command line prints it to stderr.
notes = logging.getLogger("mgir_specat")


class InputError(ValueError):
    """A user's mistake. The message names the file or option and the cure."""
