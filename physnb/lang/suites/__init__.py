"""The four benchmarks of Physis-Lang: their prompts, the videos that their scorers expect, and their scores."""
