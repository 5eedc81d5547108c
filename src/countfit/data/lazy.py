"""Values that are worked out when first needed."""

from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Value = TypeVar("Value")

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """With no lock. Python 3.11's holds one lock for all instances, which stalls threads."""

        def __init__(self, function: Callable[[Any], Any]) -> None:
            self.function, self.name, self.__doc__ = function, function.__name__, function.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.function(instance)
            return value


class Deferred(Generic[Value]):
    """Called for its value, which only one thread works out. A pickle holds the value, not its makings."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work: Callable[[], Value] | None = work
        self._lock = Lock()

    @staticmethod
    def known(value: Any) -> "Deferred[Any]":
        return Deferred(lambda: value)

    def __call__(self) -> Value:
        with self._lock:
            if self._work is not None:
                self._value, self._work = self._work(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.known, (self(),)
