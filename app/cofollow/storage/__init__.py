"""Paths on this machine, and paths that only Hadoop's file systems reach."""
