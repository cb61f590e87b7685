"""The public functions. An operation that needs no code in any backend has its record here too."""
