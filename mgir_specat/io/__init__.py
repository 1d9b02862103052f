"""Files to and from arrays. Nothing here imports torch."""
