"""How soon the first result comes, and how much speed is kept without a compiler."""
