"""The file that spark-submit runs. The job itself is in cofollow/pipeline.py."""

import sys

from cofollow.cli.driver import main

if __name__ == "__main__":
    sys.exit(main())
