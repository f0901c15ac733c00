"""Evaluate a checkpoint. The same as `ubias test`."""

import sys

from ubias_cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
