"""Policy and critic updates that methods share."""

from lit_metarl.learners.brac import BRAC

__all__ = ["BRAC"]
