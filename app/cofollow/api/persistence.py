"""Saving and loading, in the form that `pyspark.ml` asks for."""

import time
from typing import Any

from pyspark.ml.util import MLWriter

from cofollow.api.params import param_errors
from cofollow.common.record import FORMAT_VERSION, RunRecord
from cofollow.output.model_folder import Metadata, save_folder
from cofollow.spark.sessions import start_runtime


class Writer(MLWriter):
    """Spark's own writer would empty the path before it has anything to put there."""

    def __init__(self, instance: Any) -> None:
        super().__init__()
        self.instance = instance

    def save(self, path: str) -> None:
        with param_errors():
            self.saveImpl(str(path))

    def saveImpl(self, path: str) -> None:
        if trained := getattr(self.instance, "_trained", None):
            return trained.save(path, self.shouldOverwrite, self._metadata())
        record = RunRecord(tool="cofollow", format_version=FORMAT_VERSION)
        runtime = start_runtime(self.sparkSession)
        save_folder(runtime, path, self.shouldOverwrite, self._metadata(), record)

    def _metadata(self) -> Metadata:
        """The keys by which a `Pipeline` finds the class, and by which that gets its Params."""
        own = self.instance
        values = own.extractParamMap().items()
        return {
            "class": f"{type(own).__module__}.{type(own).__name__}",
            "timestamp": round(time.time() * 1000),
            "sparkVersion": self.sparkSession.version,
            "uid": own.uid,
            "paramMap": {param.name: one for param, one in values if own.isSet(param)},
            "defaultParamMap": {param.name: one for param, one in values if not own.isSet(param)},
        }
