"""What is written for a workflow. Emitters read the model, and never the checks."""
