"""What is learned: a client's network, its data in a round, and what is scored when."""
