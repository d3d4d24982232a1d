import sys

from resolvent.cli.main import main

sys.exit(main())
