"""Tools for files and a shell. Each does its work through the run's sandbox."""

from drover.tools.changing import edit, write
from drover.tools.finding import glob, grep, ls
from drover.tools.reading import read
from drover.tools.shell import bash

__all__ = ["bash", "edit", "glob", "grep", "ls", "read", "write"]
