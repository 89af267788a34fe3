"""The numbers of `crossfix report`. Most modules here need the `report` extra."""
