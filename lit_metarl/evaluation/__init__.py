"""Judging an agent, with no Trainer."""
