service Locks {
  /** Waits for the lock on `key`, and returns a lease that runs out unless it is released first. */
  i64 acquire(1: string key)

  oneway void release(1: i64 lease)
}

service Store {
  binary get(1: string key)
}

service Gateway {
  /** Reads `key` from the store while holding its lock. */
  binary fetch(1: string key)
}
