"""Training data from graded runs, and LoRA adapters from that. Only the trainers need torch."""
