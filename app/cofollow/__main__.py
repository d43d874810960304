import sys

from cofollow.cli.launcher import main

sys.exit(main())
