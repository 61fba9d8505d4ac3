"""The task families that ship with the library."""
