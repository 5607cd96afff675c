"""Several processes that share a run: starting them, and the collectives between them."""
