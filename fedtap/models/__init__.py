"""The client's network: a feature encoder, a task-conditioned decoder and a head."""
