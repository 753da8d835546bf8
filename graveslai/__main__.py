"""``python -m graveslai``."""

import sys

from graveslai.cli import main

if __name__ == "__main__":
    sys.exit(main())
