"""Background work: Celery tasks, the runner and its harness."""
