"""The tiered protocol: one task at three levels of risk. Private to demur."""
