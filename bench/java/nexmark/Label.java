/** A row of the fixed table of Nexmark's q13. */
record Label(long id, String label) {}
