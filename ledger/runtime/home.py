"""The folder that holds a ledger's embedded database, broker and key files."""

import getpass
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

from keys.ed25519 import PrivateKey, PublicKey, Signer
from keys.errors import KeyMaterialError
from keys.files import load_public, load_signer, write_key
from keys.notes import NoteKey
from ledger.errors import Refused, Unavailable
from ledger.settings import Settings


class Home:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.path = settings.home.absolute()
        self.broker = self.path / "broker"
        self.log_key = Path(settings.log_key or self.path / "service" / "log.key")
        # Where a new log key waits, so that it is in place before the event that names it.
        self.next_log_key = self.log_key.with_name(self.log_key.name + ".next")
        self.checkpoint = Path(settings.checkpoint_file or self.log_key.with_name("checkpoint"))
        self.checked = self.checkpoint.with_suffix(".checked")  # by the last check that passed
        self.clock = self.checkpoint.with_suffix(".clock")
        self.registrations = self.checkpoint.with_suffix(".registrations")
        # The service never reads this folder, so it can be kept on another machine.
        self.root_key = self.path / "admin" / "root.key"
        self.operator_key = self.path / "admin" / "operator.key"
        self.pinned_root = self.path / "root.vkey"
        self.served_url = self.path / "serve.url"  # exists while `kledger serve` runs
        self._log_signers: dict[PublicKey, Signer] = {}

    @property
    def database_url(self) -> str:
        url = _with_password(self.settings.database_url, self.settings.database_password_file)
        return url or f"sqlite:///{self.path / 'ledger.db'}"

    @property
    def broker_url(self) -> str:
        """Empty for the embedded broker."""
        return _with_password(self.settings.broker_url, self.settings.broker_password_file)

    def create_folders(self, database: Path | None) -> None:
        try:
            for folder in (self.path, database.parent if database else self.path):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refused(f"Cannot create {error.filename}: {error.strerror}.") from None

    def trusted_root(self) -> NoteKey | None:
        try:
            return NoteKey.parse(self.pinned_root.read_text())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise Refused(f"Cannot use {self.pinned_root}: {error}", code="bad-key") from None

    def signer(self, path: Path) -> Signer:
        try:
            return load_signer(path, lambda: self.passphrase(f"Passphrase for {path}: "))
        except KeyMaterialError as error:
            raise Refused(str(error), code="bad-key") from None

    def passphrase(self, prompt: str) -> bytes:
        """From KLEDGER_PASSPHRASE_FILE or the terminal. Empty where there is neither."""
        if name := self.settings.passphrase_file:
            try:
                return Path(name).read_bytes().rstrip(b"\r\n")
            except OSError as error:
                raise Refused(f"Cannot read the passphrase in {name}: {error.strerror}.") from None
        return getpass.getpass(prompt).encode() if sys.stdin and sys.stdin.isatty() else b""

    def log_signer(self, public: PublicKey) -> Signer:
        """The private half of the current log key."""
        if public not in self._log_signers:
            path = next((p for p in (self.log_key, self.next_log_key) if _holds(p, public)), None)
            if path is None:
                state = "is another key" if self.log_key.exists() else "does not exist"
                raise Unavailable(
                    f"The ledger's log key is {public.fingerprint}, but {self.log_key} {state}.",
                    code="wrong-log-key",
                )
            try:
                self._log_signers[public] = self.signer(path)
            except Refused as error:
                raise Unavailable(error.message, code="wrong-log-key") from None
        return self._log_signers[public]

    def prepare_next_log_key(self, in_office: PublicKey) -> None:
        """Have a new key at `next_log_key`, whatever an interrupted change left there."""
        if _holds(self.next_log_key, in_office):
            self.install_next_log_key()
        if not self.next_log_key.exists():
            write_key(self.next_log_key, PrivateKey.generate())

    def install_next_log_key(self) -> None:
        self.next_log_key.replace(self.log_key)
        if (public := Path(f"{self.next_log_key}.pub")).exists():
            public.replace(f"{self.log_key}.pub")


def _with_password(url: str, file: str) -> str:
    if not (url and file):
        return url
    try:
        password = Path(file).read_bytes().rstrip(b"\r\n")
        parts = urlsplit(url)
    except OSError as error:
        raise Refused(f"Cannot read {file}: {error.strerror}.", code="bad-settings") from None
    except ValueError:
        raise Refused(f"The URL that {file} is for is not valid.", code="bad-settings") from None
    if not password:
        raise Refused(f"The password in {file} is empty.", code="bad-settings")
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{parts.username or ''}:{quote(password, '')}@{host}").geturl()


def _holds(path: Path, public: PublicKey) -> bool:
    try:
        return path.exists() and load_public(path) == public
    except KeyMaterialError as error:
        raise Unavailable(str(error), code="wrong-log-key") from None
