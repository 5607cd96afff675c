"""`python -m scalingsweep`, for a working tree that is not installed."""

from scalingsweep.cli.main import main

main()
