"""What a run asks: its plan, and the rules for changing one."""
