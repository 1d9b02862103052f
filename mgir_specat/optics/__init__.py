"""The camera, its masks and its noise."""
