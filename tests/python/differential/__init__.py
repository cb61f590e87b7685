"""Random calls of every operation, compared with PyTorch in double precision. docs/developing.md says how to run it."""
