"""Code Mode in JavaScript, with a Dynamic Worker for each pass."""
