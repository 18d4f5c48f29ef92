"""The local executor for Code Mode."""

from drover.codemode.monty import MontyExecutor

__all__ = ["MontyExecutor"]
