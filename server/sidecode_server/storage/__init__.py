"""A catalogue (SQLite or PostgreSQL) that lists immutable chunks (in a folder or a bucket)."""
