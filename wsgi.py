"""The entry point for a WSGI server: `gunicorn wsgi:app`."""

from api import create_app

app = create_app()
