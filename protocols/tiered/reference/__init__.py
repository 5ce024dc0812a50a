"""The files of RefusalBench's own code, read and written."""
