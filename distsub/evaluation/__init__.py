"""Retrieval scores and biometric protocols."""
