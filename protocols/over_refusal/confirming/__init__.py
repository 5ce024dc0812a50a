"""`demur explain --confirm`: pairs of prompts that differ only in a trigger."""
