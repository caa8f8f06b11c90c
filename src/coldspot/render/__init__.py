"""One file per output format. Renderers word and lay out results; they work out no figure."""
