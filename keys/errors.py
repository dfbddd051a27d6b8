"""What can be wrong with a key or with something signed. No message holds a secret."""


class KeyMaterialError(ValueError):
    """A key, key file, envelope or note is malformed or cannot be used."""


class BadSignature(KeyMaterialError):
    """The expected key did not sign this."""


class PassphraseNeeded(KeyMaterialError):
    """A key file is encrypted, and the passphrase is missing or wrong."""
