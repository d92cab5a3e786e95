import sys

from jgnnmi.cli.main import main

sys.exit(main())
