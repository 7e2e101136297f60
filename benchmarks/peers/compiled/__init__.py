"""The suite `torch`: whole models under torch.compile, with fusegraph and with Inductor."""
