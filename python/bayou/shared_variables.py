"""Broadcast values and accumulators."""

from __future__ import annotations

import copy
import os
import pickle
import threading
import uuid
from typing import Any, Generic, TypeVar

from pyspark.accumulators import AddingAccumulatorParam

from bayou import scratch

T = TypeVar("T")

# In a worker, the accumulators that were added to since `send_updates`.
_changed: set[Accumulator[Any]] = set()


class Broadcast(Generic[T]):
    """The value travels in the pickle of each function that uses it, and needs no freeing."""

    def __init__(self, value: T) -> None:
        self.value = value

    def unpersist(self, blocking: bool = False) -> None:
        pass

    destroy = unpersist


class Accumulator(Generic[T]):
    """A worker leaves what it has added in a file, before it gives the rows of that work."""

    def __init__(self, value: T, accum_param: Any = None, sums: str | None = None) -> None:
        if accum_param is None and not isinstance(value, int | float | complex):
            raise TypeError(f"An accumulator of {type(value).__name__} needs an AccumulatorParam.")
        self.accum_param = accum_param or AddingAccumulatorParam(type(value)())
        self._value, self._is_copy, self._lock = value, sums is not None, threading.Lock()
        self._sums = sums or uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return Accumulator, (self.accum_param.zero(self._value), self.accum_param, self._sums)

    def add(self, term: T) -> None:
        with self._lock:
            self._value = self.accum_param.addInPlace(self._value, term)
        if self._is_copy:
            _changed.add(self)

    def __iadd__(self, term: T) -> Accumulator[T]:
        self.add(term)
        return self

    @property
    def value(self) -> T:
        if self._is_copy:
            raise RuntimeError(
                "An accumulator's value can be read in the script, not in a function."
            )
        with self._lock:
            for update in sorted(scratch.folder(self._sums).glob("*.done"), key=os.path.getmtime):
                self._value = self.accum_param.addInPlace(
                    self._value, pickle.loads(update.read_bytes())
                )
                update.unlink()
            return self._value

    @value.setter
    def value(self, value: T) -> None:
        _, self._value = self.value, value

    def send_update(self) -> None:
        from pyspark import cloudpickle

        update = scratch.folder(self._sums) / uuid.uuid4().hex
        with self._lock:
            update.write_bytes(cloudpickle.dumps(self._value))
            self._value = copy.deepcopy(self.accum_param.zero(self._value))
        update.rename(update.with_suffix(".done"))

    def __str__(self) -> str:
        return str(self.value)


def send_updates() -> None:
    while _changed:
        _changed.pop().send_update()
