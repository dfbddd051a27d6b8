"""The API's JSON as lines of text for people."""
