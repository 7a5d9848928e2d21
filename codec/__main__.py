"""`python -m codec`, which is how torchrun starts the command."""

from codec.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
