"""The records of the operations for which a backend has code of its own."""
