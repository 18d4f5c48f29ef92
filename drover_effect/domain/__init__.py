"""The values that the engine works with. All are immutable, and none performs I/O."""
