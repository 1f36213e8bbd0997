"""The release number, apart so that every layer may import it."""

VERSION = "0.2.0"
