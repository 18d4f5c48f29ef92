"""The one loop, and the steps that it takes."""
