"""QA's questions, and the proof behind the answers."""
