"""What class-incremental scenarios add to the cast, the clients and the round loop."""
