"""One module a command, each with a Click command named `command`. They parse and print."""
