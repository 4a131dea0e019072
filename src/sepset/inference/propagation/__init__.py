"""Message passing: belief propagation, mean field and mini-buckets."""
