"""The regions of a participant, and the table of them that analyses read."""
