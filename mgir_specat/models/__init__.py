"""Networks and classical solvers behind one call, `model(measurement, camera)`."""
