"""marshmallow schemas: they validate requests, and describe replies for OpenAPI."""
