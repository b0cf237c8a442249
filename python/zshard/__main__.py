"""The `zshard` command."""

import signal
import sys

from zshard._native import run_command


def main() -> None:
    """Runs the command with this process's arguments, and exits with its status."""
    # Python's own handler would only run once the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["zshard", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
