"""The commands: thin wrappers over the library."""
