"""Tools: what they are, and how one is made from a function."""
