"""The grounded protocol: answer from the passages, or refuse for the right reason. Private."""
