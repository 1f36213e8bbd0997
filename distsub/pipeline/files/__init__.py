"""Users' files: sources that are read, and outputs that are written."""
