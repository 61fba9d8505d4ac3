"""Methods that learn from fresh rollouts."""
