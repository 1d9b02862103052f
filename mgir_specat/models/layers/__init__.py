"""Layers that several models share. Feature maps are (B, C, H, W), channels last in memory."""
