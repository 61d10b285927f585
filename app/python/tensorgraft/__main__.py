"""`python -m tensorgraft` is the `tensorgraft` command."""

from _tensorgraft_command import main

main()
