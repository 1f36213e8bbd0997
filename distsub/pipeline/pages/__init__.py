"""What each report shows. A page's size does not grow with the gallery."""
