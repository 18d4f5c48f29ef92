"""A griffe extension, so that the reference shows the fields of `@frozen` classes as arguments."""

from typing import Any

import griffe


class FrozenIsDataclass(griffe.Extension):
    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        for decorator in cls.decorators:
            if decorator.callable_path == "drover_effect.domain.frozen.frozen":
                decorator.value = griffe.ExprName("dataclasses.dataclass")
