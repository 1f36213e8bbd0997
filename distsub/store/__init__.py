"""The index on disk or S3: immutable Zarr groups, and numbered manifests that say which of them make a version."""
