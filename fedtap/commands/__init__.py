"""What each command does, from the command line and from Python, and how it is shown."""
