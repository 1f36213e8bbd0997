"""The protocols of `evaluate`: retrieval, and recognition over folds."""
