"""What a GPU or CPU can do, and how a run is fitted to it."""
