"""Five general tests of what predicts refusal. Private to demur."""
