"""The same as `mgir-specat train`."""

import sys

from mgir_specat.commands import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
