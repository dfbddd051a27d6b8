"""What runs inside a sandbox, beside kit code. The judge relies on none of it."""
