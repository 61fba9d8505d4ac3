# The scripted controller, with every default.
