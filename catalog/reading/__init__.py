"""The one reader of the files that users bring. Private to demur."""
