"""What the agent's side and the sidecar must agree on about a model's messages. It imports the model alone."""
