"""Between our families and other libraries' environments."""
