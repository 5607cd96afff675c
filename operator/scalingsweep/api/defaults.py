"""The defaults that manifests, commands and Python share. It loads no types, so commands start at once."""

DEFAULT_MAX_EPOCHS = 4  # up to here, repeated tokens are nearly as good as new (Muennighoff et al., 2023)
DEFAULT_TOKENS_PER_PARAM = 20  # Chinchilla's rule of thumb (Hoffmann et al., 2022)
DEFAULT_CONTEXT_LENGTH = 2048
DEFAULT_PARALLELISM = 4
