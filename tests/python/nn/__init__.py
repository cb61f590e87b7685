"""kukri.nn on whole models."""
