"""The verbs. Each signature and docstring here is the one declaration of a function, a command and a flow.

Bodies import the pipeline as they run, so that `--help` and the light verbs start fast.
"""
