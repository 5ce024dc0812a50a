"""`--reuse`: the replies that other run folders hold, copied into this one before it sends."""
