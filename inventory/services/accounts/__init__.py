"""These services keep users, grants and tokens, and sign people in."""
