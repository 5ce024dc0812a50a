"""Any evaluation: the user's own prompts, scored by their rubric, function or column."""
