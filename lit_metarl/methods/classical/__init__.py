"""Agents that need no training: they learn each task from scratch, by a fixed rule."""
