"""Tables in files, read the same way by every command."""
