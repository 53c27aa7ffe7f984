"""Other programs' timing files, turned into BIDS events."""
