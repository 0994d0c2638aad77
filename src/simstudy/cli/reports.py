"""Commands that report on results and check them."""

COMMANDS = ()
