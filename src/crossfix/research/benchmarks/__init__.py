"""Many tasks at once, and their grades. Only this package sees hidden tests and answers."""
