"""The run folder and its manifest, the lock, the log, and their verification."""
