"""What every layer needs: errors, settings, random streams, collectives and files."""
