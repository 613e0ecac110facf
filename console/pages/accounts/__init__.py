"""These pages sign people in, and manage users and API tokens."""
