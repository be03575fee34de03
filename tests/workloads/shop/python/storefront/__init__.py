"""The shop's pages, from Django with PostgreSQL and Redis."""
