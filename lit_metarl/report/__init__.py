"""Figures and tables, from run folders and rollouts."""
