"""The command line: the launcher outside the JVM and the driver inside it."""
