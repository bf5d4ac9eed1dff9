"""Random kernels, checked against a plain evaluation of the same TTIR. docs/generator.md describes them."""
