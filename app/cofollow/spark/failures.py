"""The errors that Spark raises. A Connect client has no py4j."""

import re

from pyspark.errors import PySparkException

try:
    from py4j.protocol import Py4JError
except ImportError:
    Py4JError = PySparkException

SPARK_ERRORS = (PySparkException, Py4JError)
_LOST = re.compile(r"StatusCode\.UNAVAILABLE|RETRIES_EXCEEDED|INVALID_HANDLE|NO_ACTIVE_SESSION")


def is_lost_connection(error: BaseException | None) -> bool:
    """Also where it was first taken for something else, such as a missing table."""
    while error and not (isinstance(error, PySparkException) and _LOST.search(str(error))):
        error = error.__context__
    return error is not None
