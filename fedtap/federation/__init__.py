"""A run: its plan, its round loop on the server, and its clients. Nothing here knows of Ray."""
