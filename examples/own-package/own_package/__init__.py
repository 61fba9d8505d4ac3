"""Three methods and a family, written with the public names of lit_metarl alone."""
