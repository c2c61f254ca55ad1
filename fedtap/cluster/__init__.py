"""All that imports Ray: start-up, placement, actors, Tune and Train."""
