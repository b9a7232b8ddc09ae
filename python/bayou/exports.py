"""Gives `pyspark` the names that its slim package lacks, or that would need a JVM."""

from __future__ import annotations

import sys
from types import ModuleType

import pyspark
import pyspark.accumulators

from bayou.scratch import SparkFiles
from bayou.shared_variables import Accumulator, Broadcast


def offer(context: type, rdd: type) -> None:
    vars(pyspark)["Accumulator"] = vars(pyspark.accumulators)["Accumulator"] = Accumulator
    homes = {"context": context, "rdd": rdd, "files": SparkFiles, "broadcast": Broadcast}
    for name, stand_in in homes.items():
        # In the full package this name is an alias, and PySpark itself needs the original.
        alias = f"pyspark.{name}"
        module = ModuleType(alias)
        vars(module).update(vars(sys.modules.get(alias, module)), **{stand_in.__name__: stand_in})
        sys.modules[alias] = module
        vars(pyspark).update({name: module, stand_in.__name__: stand_in})
        if stand_in.__name__ not in pyspark.__all__:
            pyspark.__all__.append(stand_in.__name__)


def offer_in_worker() -> None:
    """A function's module may import names that only the script can use."""

    def refuse(self: object, *_: object, **__: object) -> None:
        raise RuntimeError(f"{type(self).__name__} can be used in the script, not in a function.")

    members = {"__init__": refuse, "__class_getitem__": classmethod(lambda cls, _: cls)}
    offer(type("SparkContext", (), members), type("RDD", (), members))
