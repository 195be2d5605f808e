package notes

// Prune is `tailrace prune`. Offsets has each partition's first record since the time that it was given.
const Prune Action = "prune"
