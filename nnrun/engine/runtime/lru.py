"""A bounded cache whose values are made on demand."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TypeVar

Made = TypeVar("Made")


class LruCache(OrderedDict[Hashable, Made]):
    def obtain(self, key: Hashable, make: Callable[[], Made], capacity: int) -> Made:
        """The key's value, made if need be. That pushes out the least recently used one, if the cache is full."""
        if key not in self:
            self[key] = make()
            if len(self) > capacity:
                self.popitem(last=False)
        self.move_to_end(key)
        return self[key]
