"""`python -m mjxshift`."""

from mjxshift.cli import main

main()
