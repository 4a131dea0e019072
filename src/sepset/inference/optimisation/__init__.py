"""The best joint state, with a bound or a proof."""
