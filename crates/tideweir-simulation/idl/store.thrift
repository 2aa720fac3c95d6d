// Like most real structs, an item is far larger once decoded than it is on the wire.
struct Item {
  1: required i32 id
  2: required string name
  3: optional string note1
  4: optional string note2
  5: optional string note3
  6: optional string note4
  7: optional string note5
  8: optional string note6
  9: optional string note7
  10: optional string note8
  11: optional string note9
  12: optional string note10
  13: optional string note11
  14: optional string note12
  15: optional string note13
  16: optional string note14
  17: optional string note15
  18: optional string note16
  19: optional string note17
  20: optional string note18
  21: optional string note19
  22: optional string note20
}

// Each call's key names it in the simulation's ledger.
service Store {
  i32 put(1: i32 key, 2: list<Item> items)
  i32 upload(1: i32 key, 2: binary blob)
  binary download(1: i32 key)
  list<Item> scan(1: i32 key)
  i32 ping(1: i32 key)
  oneway void note(1: i32 key)
}
