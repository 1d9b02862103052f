"""The same as `mgir-specat eval`."""

import sys

from mgir_specat.commands import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
