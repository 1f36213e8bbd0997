"""`duplicates`: stored fields propose candidates, and the files themselves confirm them."""
