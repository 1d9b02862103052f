"""MGIR (Li, Chen, Zhao, Chen and Xu), from its paper: no code was released."""
