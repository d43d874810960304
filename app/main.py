"""What spark-submit runs in cluster deploy mode. The job itself is in cofollow/pipeline.py."""

import sys

from cofollow.launcher.main import main

if __name__ == "__main__":
    sys.exit(main(is_submitted=True))
