"""The log, its commands and its projections in a SQL database."""
