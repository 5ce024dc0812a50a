"""The answerable questions that generation starts from."""
