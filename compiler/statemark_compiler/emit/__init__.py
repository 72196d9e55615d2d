"""What is written for a workflow. Each emitter reads the model and nothing else."""
