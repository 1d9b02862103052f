"""Scenes for training: the store, crops and generated scenes."""
