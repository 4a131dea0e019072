"""What the approximate engines share, and the choice among them."""
