"""What a kind of gallery and a method must provide, and the registry that finds them by name."""
