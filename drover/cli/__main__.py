"""`python -m drover.cli`."""

from drover.cli import main

main()
