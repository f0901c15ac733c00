"""Train a classifier, a segmenter or a DWN from a config. The same as `ubias train`."""

import sys

from ubias_cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
