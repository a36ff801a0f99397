"""What the two-party experiments share: tasks, networks, baselines and the sending."""
