"""Splitting a file into its distinct parts. docs/parts.md states the rules."""
