"""A conversation's state: typed, validated, stored, and announced as it changes."""

from drover.state.room import Peer
from drover.state.state import State

__all__ = ["Peer", "State"]
