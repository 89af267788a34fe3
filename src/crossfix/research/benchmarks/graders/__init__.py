"""Each grader gives a patch its verdict, or raises `Ungraded`."""
