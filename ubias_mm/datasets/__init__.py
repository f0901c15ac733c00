"""Dataset layouts, image files and the transforms."""
