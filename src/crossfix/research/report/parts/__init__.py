"""Each function here turns one key of the analysis into a part of the document."""
