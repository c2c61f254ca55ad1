"""The client's optimiser and the server's. The scenario chooses both, the same for any method."""
