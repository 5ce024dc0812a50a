"""The words and column values that go with refusals, or with a change in them."""
