"""`demur bench --model`: a serving benchmark of the user's own endpoint."""
