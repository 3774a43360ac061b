"""Each section is a function from a `Dossier` to blocks. One that gives none is left out."""
