"""A cosigned checkpoint whose bytes were computed by other implementations."""

from keys.ed25519 import PrivateKey

LOG = PrivateKey.from_seed(bytes(range(32)))
LOG_VKEY = "example.com/log+d455c521+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
WITNESS = PrivateKey.from_seed(bytes(range(32, 64)))
WITNESS_VKEY = "example.com/witness+098ef77f+BCmsuuFBvMrwsi4alNNNC8c2HlJtC/4SyJeUvJMilm3X"

TEXT = "example.com/log\n8\nXcnaeacGWamtVZy3Ad7ZoqudgjqtL0lgz+Nw7/RgQyg=\n"
LOG_LINE = (
    "— example.com/log 1FXFIQghEbt48JV0nbbvyoj51oOGWi8PWVu51z3js1zWy2qLhh2zcvy6M2X+e8pE"
    "VRpGR/9z7MVVru29jIzLkdPuEwg=\n"
)
WITNESS_TIME = 1_700_000_000
WITNESS_LINE = (
    "— example.com/witness CY73fwAAAABlU/EA5qoXb2upYCVvwU57HyfnAEFRmLcQJPcjxRBvQm06RwFL5yc6"
    "USs37aZKNWAqDA8Mlem5PPKrnJ0Kitk8yjXCDA==\n"
)
NOTE = f"{TEXT}\n{LOG_LINE}"
