"""What every operation and every framework backend builds on."""
