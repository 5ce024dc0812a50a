"""A record for each command. A field of a record is the only declaration of that option.

The command line imports the records to show its help, so they import nothing heavy.
"""
