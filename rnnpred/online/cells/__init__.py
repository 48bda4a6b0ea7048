"""Cells: what a network computes, forward only."""
