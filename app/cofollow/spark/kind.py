"""Which kind a session is. Only this folder and the sources ask."""


def is_connect(session_or_frame: object) -> bool:
    return type(session_or_frame).__module__.startswith("pyspark.sql.connect")
