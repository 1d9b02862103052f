"""Scores, results, tables and figures."""
