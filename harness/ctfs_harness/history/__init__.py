"""What changed from one run, or one night, to the next."""
