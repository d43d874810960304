import sys

from cofollow.launcher.main import main

sys.exit(main())
