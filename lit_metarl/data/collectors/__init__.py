"""Who acts in which tasks, and when."""
