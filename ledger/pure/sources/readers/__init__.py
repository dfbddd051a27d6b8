"""One module a format. A file goes to the first reader that recognises it."""

from ledger.pure.sources.readers import export, manifests, page

READERS = (page.READER, export.READER, manifests.READER)
