"""Laying one mesh on another, and judging whether they are copies. docs/duplicates.md states the rule."""
