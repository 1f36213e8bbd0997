"""Questions to an open index: neighbours, identities, distances and duplicates."""
