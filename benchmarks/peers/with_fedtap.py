"""fedtap's own command line, printing a line for every round so that each can be timed."""

from unittest.mock import patch

from fedtap.cli import main

if __name__ == "__main__":
    with patch("fedtap.commands.display.LINE_SECONDS", 0):
        main()
