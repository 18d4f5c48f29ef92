"""Services by type: a `Layer` builds one, a `Stack` opens many, a `Context` holds the result."""

from drover_effect.layers.context import Context
from drover_effect.layers.layer import Layer
from drover_effect.layers.stack import Stack

__all__ = ["Context", "Layer", "Stack"]
