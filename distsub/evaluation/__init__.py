"""Labels, retrieval scores and biometric protocols."""
