"""What calls cost, and the budget that caps it."""
