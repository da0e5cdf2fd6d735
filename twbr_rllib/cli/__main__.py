"""`python -m twbr_rllib.cli` is `twbr`."""

from twbr_rllib.cli.main import main

if __name__ == "__main__":
    main()
