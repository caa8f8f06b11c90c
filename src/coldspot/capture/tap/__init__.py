"""The tap: it patches a process's HTTP libraries, and tells a listener of each model call.

`coldspot run` loads this package into programs whose environment may lack coldspot, under another
name. So it imports only the standard library and its own files, and it runs on Python 3.8.
"""
