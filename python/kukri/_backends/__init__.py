"""One backend for each array framework."""
