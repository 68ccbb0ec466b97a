"""The command line: a file per command, which parses options, calls the API and prints."""
