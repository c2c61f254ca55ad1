"""The scenario, its clients and the round loop. Nothing here knows of Ray."""
