"""From a source to a new version of an index. `run` has the stages in order."""
