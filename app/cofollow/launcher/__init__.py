"""The command line: all that happens before and around the JVM."""
