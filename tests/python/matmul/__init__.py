"""Plain, grouped and packed products."""
