"""The `wattsplit` command, which is also `python -m wattsplit`."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would only note Ctrl-C until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_cli(["wattsplit", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
