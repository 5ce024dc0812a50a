"""What to ask and what to count. Private to demur."""
