"""`hyperswath demo`: the whole product on simulated flights."""
