"""The domain: `pure` decides on values, `stored` keeps them in a database."""
