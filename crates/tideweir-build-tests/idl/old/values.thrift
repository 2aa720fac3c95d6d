/** Shares its base name with another file. */

/** `Scalars` as an older peer has it. */
struct OlderScalars {
  4: required i32 medium
}

service Health {
  bool healthy() (idempotent)
}
